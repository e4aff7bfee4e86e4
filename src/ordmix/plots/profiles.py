"""How each class answers. A posterior's curves get credible bands of probability `prob`.

`items` is one item's name, or a list of them; by default all are drawn.
"""

from typing import Any

from matplotlib.figure import Figure

from ordmix.analysis.item_labels import format_item, format_key
from ordmix.analysis.profiles import ProfileKind
from ordmix.api.result import Result
from ordmix.charts import panels
from ordmix.charts.panels import DEFAULT_PROB
from ordmix.common.formatting import format_values
from ordmix.estimation.state import get_state
from ordmix.plots.canvas import draw_panel_grid, draw_panel_row, resolve_panel_names

_ALTERNATIVES = "Use `class_profiles` or `category_profiles`."


def item_profiles(result: Result, items: Any = None, *, prob: float = DEFAULT_PROB) -> Figure:
    """Each item's expected score by class: the item reference profiles, Shojima's figure 1."""
    return _plot_item_panels(result, "item", items, prob)


def boundary_profiles(result: Result, items: Any = None, *, prob: float = DEFAULT_PROB) -> Figure:
    """The probability of each category or a higher one: Shojima's figure 4a."""
    return _plot_item_panels(result, "boundary", items, prob)


def category_profiles(result: Result, items: Any = None, *, prob: float = DEFAULT_PROB) -> Figure:
    """The probability of each category: Shojima's figure 4b."""
    return _plot_item_panels(result, "category", items, prob)


def test_profile(result: Result, *, prob: float = DEFAULT_PROB) -> Figure:  # noqa: PT028
    """The expected total score by class: the test reference profile, Shojima's figure 2a."""
    _list_ordinal_items(result)
    return draw_panel_row(*panels.build_profile_panels(get_state(result), "test", prob=prob))


def distractors(result: Result, items: Any = None) -> Figure:
    """The share of each class that chose each option of the keyed items. The key is thick."""
    coding = result.coding
    if not coding.key:
        raise ValueError("There are no distractors: read the chosen options with a `key`.")
    keyed = [item for item in coding.items if item in coding.key]
    item_panels = panels.build_distractor_panels(
        get_state(result), items := resolve_panel_names("items", items, keyed)
    )
    titles = [f"{format_item(coding, item)} (key {format_key(coding, item)})" for item in items]
    return draw_panel_grid([p._replace(title=t) for p, t in zip(item_panels, titles, strict=True)])


def _list_ordinal_items(result: Result) -> list[Any]:
    if result.coding.is_nominal.all():
        raise ValueError(f"Every item is nominal, and has no score to draw. {_ALTERNATIVES}")
    return [item for item in result.coding.items if item not in result.coding.nominal]


def _plot_item_panels(result: Result, kind: ProfileKind, items: Any, prob: float) -> Figure:
    default = result.coding.items if kind == "category" else _list_ordinal_items(result)
    items = resolve_panel_names("items", items, default)
    if kind != "category" and (nominal := [x for x in items if x in result.coding.nominal]):
        raise ValueError(
            f"`items` has {format_values(nominal)}, which are nominal. {_ALTERNATIVES}"
        )
    return draw_panel_grid(panels.build_profile_panels(get_state(result), kind, items, prob))
