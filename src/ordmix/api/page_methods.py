"""The methods of `Result` that describe ranks to their readers, and that write pages."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ordmix.analysis.can_do import DEFAULT_THRESHOLD, build_can_do_table
from ordmix.analysis.rank_descriptions import describe_ranks
from ordmix.analysis.reliability import compute_reliability
from ordmix.api.result_base import ResultBase
from ordmix.charts.selection import SelectionView
from ordmix.common.atomic_write import PathLike
from ordmix.data.encoding.options import Absent
from ordmix.report.group_pages import write_group_pages
from ordmix.report.pages import write_people_page, write_report
from ordmix.report.person_sheets import write_person_sheets


class PageMethods(ResultBase):
    """Can-do tables, reliability, and HTML pages."""

    def build_can_do_table(
        self, threshold: float = DEFAULT_THRESHOLD, *, by_step: bool = False
    ) -> pd.DataFrame:
        """Return the rank at which each item is first mastered: Shojima's can-do chart.

        Parameters
        ----------
        threshold
            A rank masters an item if its probability of the item's top category is at least this.
        by_step
            Whether a graded item has a row for each step: a category or any higher one.

        Returns
        -------
        DataFrame
            By item, or by (item, step): `text` and `field`, from `item_info`; `first_rank`, missing
            if no rank masters it; and the probabilities `p_<rank>`.

        Examples
        --------
        >>> from ordmix import LatentRank
        >>> answers, _ = LatentRank(3).simulate(300)
        >>> LatentRank(3).fit(answers).build_can_do_table().columns.tolist()
        ['text', 'field', 'first_rank', 'p_1', 'p_2', 'p_3']
        """
        return build_can_do_table(self._state, threshold, by_step)

    def describe_ranks(self, threshold: float = DEFAULT_THRESHOLD) -> pd.DataFrame:
        """Return each rank's usual scores, what it newly masters, and what comes next.

        Parameters
        ----------
        threshold
            As for `build_can_do_table`.

        Returns
        -------
        DataFrame
            By rank: `score_lower` and `score_upper`, the middle 80% of its total scores; the test's
            `information` there; `newly_mastered`; and `next_to_master`. If people took different
            items, `percent_lower` and `percent_upper` give the scores as percentages of those.
        """
        return describe_ranks(self._state, threshold)

    def compute_reliability(self, pass_rank: Hashable | None = None) -> pd.Series:
        """Return the reliability of the total score, of the ability and of the assigned class.

        Parameters
        ----------
        pass_rank
            The lowest rank that passes.

        Returns
        -------
        Series
            Cronbach's `alpha`; the ability's `marginal` reliability, NaN for unordered classes;
            `accuracy`; `consistency`, the probability of the same class on a retest, simulated with
            a standard error of about 0.003; and with `pass_rank`, `pass_accuracy` and
            `pass_consistency`, the same for the decision to pass.

        Examples
        --------
        >>> from ordmix import LatentRank
        >>> answers, _ = LatentRank(3).simulate(300)
        >>> values = LatentRank(3).fit(answers).compute_reliability(pass_rank=2)
        >>> bool(values["consistency"] < values["accuracy"] < values["pass_accuracy"])
        True
        """
        return compute_reliability(self._state, pass_rank)

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        selection: SelectionView | None = None,
        tables: Mapping[str, Any] | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        pass_rank: Hashable | None = None,
    ) -> Path:
        """Write one offline HTML page about the classes and the items. It names nobody.

        Parameters
        ----------
        path
            The file to write.
        title
            The page's heading, such as the name of the test.
        selection
            The comparison that chose the model, to be shown among the diagnostics.
        tables
            Further results to show, such as ``{"groups": fit.compare_groups("school")}``.
        threshold
            As for `build_can_do_table`.
        pass_rank
            The lowest rank that passes. The page then opens with how sure a pass is.
        """
        return write_report(
            self._state,
            path,
            title=title,
            selection=selection,
            tables=tables,
            threshold=threshold,
            pass_rank=pass_rank,
        )

    def write_people_page(self, path: PathLike, *, title: str | None = None) -> Path:
        """Write an offline HTML page that lists the people by ID, with their classes.

        Parameters
        ----------
        path
            The file to write.
        title
            The name of the test.
        """
        return write_people_page(self._state, path, title=title)

    def write_person_sheets(
        self,
        path: PathLike,
        data: Any = None,
        *,
        title: str | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        covariates: Any = None,
        absent: Absent = "error",
    ) -> pd.Series:
        """Write a printable page for each person, which shows nobody else's data.

        Parameters
        ----------
        path
            A directory, which gets a file for each person; or a file ending in ".html", which gets
            all the sheets, for printing.
        data
            New people, instead of the fitted ones.
        title
            The name of the test.
        threshold
            As for `build_can_do_table`.
        covariates, absent
            As for `predict`.

        Returns
        -------
        Series
            Each person's path, by ID.
        """
        scored = self._score_optional(data, covariates, absent)
        return write_person_sheets(self._state, path, scored, title=title, threshold=threshold)

    def write_group_pages(
        self,
        groups: Any,
        directory: PathLike,
        *,
        title: str | None = None,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> pd.Series:
        """Write a page for each group, such as a school, which names only its own people.

        Parameters
        ----------
        groups
            A kept column's name, or each person's group, as for `compare_groups`.
        directory
            Where to write the pages. It is created if need be.
        title
            The name of the test.
        threshold
            As for `build_can_do_table`.

        Returns
        -------
        Series
            Each group's path.
        """
        return write_group_pages(self._state, groups, directory, title=title, threshold=threshold)
