"""Removing people's IDs from warnings and notes, which are written for the analyst."""

import ast
import re
from collections.abc import Iterable

from ordmix.common.formatting import format_value
from ordmix.estimation.state import FitState

REDACTED = "[hidden]"
#: A figure about fewer people is not shown, since it would disclose individual results.
MIN_DISCLOSED_COUNT = 5

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?![\w%]|[.,]\d)"
# A value that is neither text nor a number prints as a tuple or a date.
_VALUE = rf"(?:{_QUOTED}|\((?:{_QUOTED}|[^()])*\)|\d{{4}}-\d\d-\d\d(?: [\d:.+]+\d)?|{_NUMBER})"
# The words after which a message lists people, or quotes a row's free text.
_INTRODUCTION = r"(?:\bIDs?\b(?:[^.:'\"]{0,40}:)?|\b(?:person|people|remark|rows?)\b)"
_PATTERN = re.compile(
    rf"(?P<introduction>{_INTRODUCTION} )(?P<values>{_VALUE}(?:(?:,| and) {_VALUE})*)"
    rf"(?! more)|(?P<quoted>{_QUOTED})"
)


def mask_ids(state: FitState, messages: Iterable[str]) -> list[str]:
    """Replace each ID in `messages` with `REDACTED`.

    Quoted text is redacted wherever it equals an ID, unless it also names an item or a class.
    A number could be a count, so it is redacted only after a word such as "IDs" or "row".
    """
    messages = list(messages)
    if state.problem is None or not any(map(_PATTERN.search, messages)):
        return messages
    ids = set(map(str, state.responses.ids.tolist()))
    names = set(map(format_value, [*state.coding.items, *state.classes]))

    def is_id(token: str) -> bool:
        if not re.fullmatch(_QUOTED, token):
            return token in ids
        try:
            text = ast.literal_eval(token)
        except SyntaxError:  # apostrophes in prose, not a quoted value
            return False
        prefix = text.removesuffix("...")
        return text in ids or (prefix != text and any(each.startswith(prefix) for each in ids))

    def mask_match(match: re.Match[str]) -> str:
        if quoted := match["quoted"]:
            return REDACTED if quoted not in names and is_id(quoted) else quoted
        introduction, values = match["introduction"], re.findall(_VALUE, match["values"])
        if introduction.startswith(("ID", "remark")) or any(map(is_id, values)):
            return introduction + REDACTED
        return match[0]

    return [_PATTERN.sub(mask_match, message) for message in messages]
