"""Reject codes that would be fitted as answers, but may be something else."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from ordmix.common.formatting import format_value, format_values
from ordmix.data.cells import Code, casefold_code, sort_codes
from ordmix.data.encoding.lexicon import (
    infer_answer_order,
    is_non_answer,
    is_sentinel,
    is_skip_mark,
)
from ordmix.data.encoding.non_items import make_non_item_error
from ordmix.data.encoding.observed_items import MAX_USUAL_CATEGORIES, ObservedItems
from ordmix.data.messages import RecoverableError

_MIN_ROWS_FOR_HEADERS = 12


def reject_text_rows(observed: ObservedItems) -> None:
    """Reject a row near either end whose text occurs nowhere else, as a second header's does."""
    factorized = observed.factorized
    row_count = len(factorized.slots)
    columns = [
        j for j, codes in enumerate(observed.codes) if 1 < len(codes) <= MAX_USUAL_CATEGORIES
    ]
    columns = [j for j in columns if j not in observed.key]
    texts = {j: [x for x in observed.codes[j] if isinstance(x, str)] for j in columns}
    if row_count < _MIN_ROWS_FOR_HEADERS or len(columns) < 2 or not any(texts.values()):
        return
    is_text = factorized.find_cells(
        {j: [x for x in v if not is_non_answer(x)] for j, v in texts.items()}
    )
    rows, slots = [], factorized.slots[:, columns]
    for i in (0, 1, 2, row_count - 2, row_count - 1):
        is_unique = (slots == slots[i]).sum(axis=0) == 1
        if (is_unique & is_text[i, columns]).sum() > len(columns) / 2:
            codes = [factorized.get_code(i, j) for j in columns if is_text[i, j]]
            if len(set(codes)) > 1:  # One answer throughout is a person's.
                rows.append((i, codes))
    if rows:
        table, indices = factorized.table, [i for i, _ in rows]
        raise table.make_row_error(
            f"No other row has {format_values(rows[0][1], 3)}, as {table.describe_row(indices[0])} "
            f"does. If it is a heading and not a person, {table.describe_row_removal(indices)}.",
            indices,
        )


def check_codes(observed: ObservedItems) -> None:
    """Raise an error unless every undeclared code is evidently an answer."""
    _reject_labelled_non_answers(observed)
    _reject_non_answers(observed)
    if observed.word_items:
        raise _make_word_order_error(observed)
    if observed.invalid_codes:
        raise observed.factorized.make_cell_error(
            observed.invalid_codes,
            lambda _: (
                ", which is not a whole-number code. Correct the cell, name the value in `missing` "
                "if it means no answer, or list it in `categories` if it is one."
            ),
        )
    integer_items = {
        j: codes
        for j, codes in observed.graded.items()
        if all(type(code) is int for code in codes) and not _has_own_maximum(observed, j)
    }
    _reject_outlier_codes(observed, integer_items, ())
    _warn_of_unusual_marks(observed, integer_items)
    _check_keyed_options(observed)


def _has_own_maximum(observed: ObservedItems, j: int) -> bool:
    """Return whether an item's codes are marks up to a stated maximum, or all or nothing."""
    codes = observed.codes[j]
    if j in observed.maximum_scores:
        return all(0 <= float(code) <= observed.maximum_scores[j] for code in codes)
    return len(codes) == 2 and 0 in codes and 1 not in codes and not any(map(is_sentinel, codes))


def _reject_labelled_non_answers(observed: ObservedItems) -> None:
    """Reject codes whose value label, such as "Don't know", says that they are not answers."""
    factorized, invalid, labels = observed.factorized, {}, dict[str, None]()
    for j, item in enumerate(factorized.items):
        value_labels = factorized.table.get_metadata(item).value_labels
        if value_labels and j not in observed.declared and j not in observed.nominal:
            found = {x: value_labels[x] for x in observed.codes[j] & value_labels.keys()}
            found = {code: label for code, label in found.items() if is_non_answer(label)}
            invalid[j] = set(found)
            labels |= {f"{code} ({format_value(label)})": None for code, label in found.items()}
    if labels:
        names = observed.get_names([j for j, codes in invalid.items() if codes])
        raise RecoverableError(
            f"By their value labels, these codes of {format_values(names, 4)} are not answers: "
            f"{', '.join(labels)}. Name them in `missing`, or in `omitted` to count them as wrong, "
            "or list all the codes in `categories` if they are answers.",
            factorized.suggest_missing_rules(invalid),
        )


def _reject_non_answers(observed: ObservedItems) -> None:
    invalid = {j: set(filter(is_non_answer, codes)) for j, codes in observed.invalid_codes.items()}
    if not (codes := sort_codes(set[Code]().union(*invalid.values()))):
        return
    remedy = observed.factorized.suggest_missing_rules(invalid)
    advice = "in `missing` if it means no answer, or list it in `categories` if it is one."
    if "omitted" in remedy:
        advice = (
            "in `omitted` if the question was skipped, which counts as wrong; name it in `missing` "
            "only if the question was not shown."
        )
    listing = f" The same holds for all of {format_values(codes)}." if codes[1:] else ""
    raise observed.factorized.make_cell_error(
        invalid, lambda _: f", which is not an answer's code. Name it {advice}{listing}", remedy
    )


def _make_word_order_error(observed: ObservedItems) -> RecoverableError:
    """List each set of word answers. The remedy has an order only where it is well known."""
    groups: list[tuple[set[Code], list[int]]] = []
    for j, codes in sorted(observed.word_items.items(), key=lambda pair: -len(pair[1])):
        for words, members in groups:
            folded, other = set(map(casefold_code, codes)), set(map(casefold_code, words))
            is_known = not folded.isdisjoint(other) and infer_answer_order(words | codes)
            if folded <= other or is_known:
                words |= codes
                members.append(j)
                break
        else:
            groups.append((set(codes), [j]))
    descriptions = [
        f"{format_values(sort_codes(words), 15)} are answers to "
        f"{format_values(observed.get_names(members), 3)}"
        for words, members in groups
    ]
    message = (
        f"Words have no order of their own. If {format_values(descriptions, 4, str)}, give their "
        "order, lowest first, in `categories`. Or score them with `key`, or name unordered items "
        "in `nominal`."
    )
    all_words = set[Code]().union(*observed.word_items.values())
    names = observed.get_names(observed.word_items)
    if all(_is_letters(word) for word in all_words) and not infer_answer_order(all_words):
        return RecoverableError(message, {"nominal": names}, {"key": "KEY"})
    categories, unordered = {}, {}
    for words, members in groups:
        order = infer_answer_order(words)
        for name in observed.get_names(members):
            categories[name] = order or sort_codes(words)
            if order is None:
                unordered[name] = ("LOWEST", "...", "HIGHEST")
    return RecoverableError(
        message, {"categories": categories}, {"categories": unordered} if unordered else None
    )


def _check_keyed_options(observed: ObservedItems) -> None:
    """Reject options that are unlike any key, which would count as wrong."""
    options = {j: observed.codes[j] for j in observed.key if j not in observed.declared}
    key_codes = set[Code]().union(*observed.key.values())
    if are_integers := all(type(code) is int for code in key_codes):
        invalid = {j: {x for x in codes if type(x) is not int} for j, codes in options.items()}
    elif all(isinstance(code, str) and len(code) == 1 for code in key_codes):
        invalid = {j: {x for x in codes if not _is_letters(x)} for j, codes in options.items()}
    else:
        return
    if codes := set[Code]().union(*invalid.values()):
        remedy = None
        if all(is_non_answer(code) or is_sentinel(code) for code in codes):
            option = "omitted" if all(map(is_skip_mark, codes)) else "missing"
            remedy = {option: {observed.factorized.items[j]: sort_codes(codes) for j in options}}
        raise observed.factorized.make_cell_error(
            invalid,
            lambda _: (
                f", which is unlike the options in `key` ({format_values(sort_codes(key_codes))}). "
                "Name it in `omitted` to count it as wrong, or in `missing` if it means not shown."
            ),
            remedy,
        )
    if are_integers:
        _reject_outlier_codes(observed, options, key_codes)


def _is_letters(code: Code) -> bool:
    """Return whether a code is one mark on an answer sheet, or a few."""
    return isinstance(code, str) and (len(code) == 1 or (len(code) <= 4 and code.isupper()))


def _reject_outlier_codes(
    observed: ObservedItems, item_codes: dict[int, set[Code]], key_codes: Collection[Code]
) -> None:
    """Reject codes apart from the run that the items use, such as 8, 9 or -1 beside 1 to 5."""
    used = {j: frozenset(map(int, codes)) for j, codes in item_codes.items()}
    scale_counts = Counter(used.values())
    codes = sorted(frozenset(map(int, key_codes)).union(*scale_counts))
    if len(codes) < 3:
        return
    run = _find_main_run(codes, scale_counts)
    outliers = {j: scale.difference(run) for j, scale in used.items()}
    for short_run in _find_short_runs(Counter(x.intersection(run) for x in used.values())):
        for j, scale in used.items():
            if {code for code in scale if not is_sentinel(code)} == short_run:
                outliers[j], run = (
                    scale - short_run,
                    sorted(short_run) if scale - short_run else run,
                )
    if not (distinct := sorted(frozenset[int]().union(*outliers.values()))):
        return
    if foreign := [j for j, x in used.items() if x == outliers[j] and not all(map(is_sentinel, x))]:
        raise make_non_item_error(
            observed, dict.fromkeys(foreign, "On another scale than the items")
        )
    factorized = observed.factorized
    is_rare = factorized.find_cells(outliers).sum() < 0.4 * factorized.find_cells(used).sum()
    are_missing = all(map(_is_possible_sentinel, distinct)) and (
        is_rare or distinct[0] > 0 or not distinct[1:]
    )
    raise factorized.make_cell_error(
        outliers,
        lambda _: (
            f". Apart from the codes {run[0]} to {run[-1]} that the items use lie "
            f"{format_values(distinct, 20)}. Name those that mean no answer in `missing`, or in "
            "`omitted` to count them as wrong; if they are answers, list all the codes in "
            "`categories`."
        ),
        factorized.suggest_missing_rules(outliers) if are_missing else None,
    )


def _is_possible_sentinel(code: int) -> bool:
    """Apart from a short scale, large surveys use 6 for "not reached" or "not applicable"."""
    return code == 6 or is_sentinel(code)


def _find_main_run(codes: list[int], scale_counts: Counter[frozenset[int]]) -> list[int]:
    """Split at gaps of three steps, and where sentinels are off step. Return the most used part."""
    gaps = [high - low for low, high in pairwise(codes)]
    is_symmetric = codes == [-code for code in reversed(codes)]
    if len(set(gaps)) == 1 or (is_symmetric and not is_sentinel(codes[-1])):
        return codes
    ordinary = [code for code in codes if not is_sentinel(code)]
    step = min([high - low for low, high in pairwise(ordinary)] or gaps)
    runs = [[codes[0]]]
    for k, gap in enumerate(gaps, start=1):
        starts_sentinels = (
            gap != step and codes[k] > 0 and all(map(_is_possible_sentinel, codes[k:]))
        )
        if codes[k:] == [6]:  # As one item's top mark, a 6 after a gap is nothing unusual.
            starts_sentinels &= (
                sum(count for scale, count in scale_counts.items() if 6 in scale) > 2
            )
        if gap >= 3 * step or starts_sentinels:
            runs.append([])
        runs[-1].append(codes[k])

    def count_uses(run: list[int]) -> tuple[bool, int]:
        use_count = sum(
            count * len(scale.intersection(run)) for scale, count in scale_counts.items()
        )
        return not all(map(is_sentinel, run)), use_count

    run = max(runs, key=count_uses)
    non_negative = [code for code in run if code >= 0]
    is_even = all(high - low == step for low, high in pairwise(run) if low < 0)
    is_bipolar = is_even or run == [-code for code in reversed(run)]
    return run if is_bipolar or len(non_negative) < 2 else non_negative


def _find_short_runs(scale_counts: Counter[frozenset[int]]) -> list[frozenset[int]]:
    """Find short scales whose 8s and 9s the codes of items on a long scale would hide."""
    by_run: dict[frozenset[int], Counter[frozenset[int]]] = {}
    for scale, count in scale_counts.items():
        run = frozenset(code for code in scale if code < 7)
        if scale - run <= {7, 8, 9} and len(run) >= 2 and max(run) - min(run) < len(run):
            by_run.setdefault(run, Counter())[scale - run] += count
    return [
        run
        for run, extras in by_run.items()
        if extras.total() >= 2
        and min(run) >= 0
        and not any(max(run) + 1 in codes for codes in extras)
        and (frozenset({9}) in extras or extras.total() - extras[frozenset()] >= 2)
    ]


def _warn_of_unusual_marks(observed: ObservedItems, item_codes: dict[int, set[Code]]) -> None:
    """Among 0s and 1s, a neighbouring code may be a mark, a typing slip or a blank."""
    factorized, all_codes = observed.factorized, set[Code]().union(*item_codes.values())
    notes = factorized.table.notes
    if all_codes == {-1, 0, 1}:
        notes.add_warning(
            "The code -1 is read as the lowest answer. Name it in `missing` if it means no answer, "
            "or list the codes in `categories` if it is one."
        )
    elif len(all_codes) > 2 and sum(x == {0, 1} for x in item_codes.values()) > len(item_codes) / 2:
        is_unusual = factorized.find_cells({j: codes - {0, 1} for j, codes in item_codes.items()})
        counts = is_unusual.sum(axis=0)
        for j in np.flatnonzero((counts > 0) & (counts <= min(2, len(is_unusual) / 30)))[
            :5
        ].tolist():
            i = int(is_unusual[:, j].argmax())
            notes.add_warning(
                f"Column {format_value(factorized.items[j])} has {factorized.get_code(i, j)} in "
                f"{factorized.table.describe_row(i)} and nearly nothing else but 0 and 1. It is "
                "read as a further category: correct the cell if it is a slip."
            )
