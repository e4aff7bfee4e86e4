"""The parts of a page, as plain records. `templates/blocks.html` renders and escapes them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ordmix.charts.panels import Panel
from ordmix.report.tables import FormattedTable


class Heading(NamedTuple):
    text: str


class Aside(NamedTuple):
    """A paragraph in smaller, grey type."""

    text: str


class BulletList(NamedTuple):
    entries: Sequence[str]


class Facts(NamedTuple):
    """A definition list."""

    values: Mapping[str, str]


class Chart(NamedTuple):
    panel: Panel
    title: str = ""
    caption: str = ""


class Card(NamedTuple):
    """A small chart, titled by its panel. `warning` highlights it."""

    panel: Panel
    subtitle: str = ""
    caption: str = ""
    warning: str = ""


class CardGrid(NamedTuple):
    cards: Sequence[Card]


class Columns(NamedTuple):
    """Two blocks side by side; on a phone, one above the other."""

    left: Block
    right: Block


class Include(NamedTuple):
    """A file in `templates/`, which sees each of `variables` as `data.<name>`."""

    template: str
    variables: Mapping[str, Any]


#: A string is a paragraph.
type Block = (
    str
    | Heading
    | Aside
    | BulletList
    | Facts
    | FormattedTable
    | Chart
    | CardGrid
    | Columns
    | Include
)


class KeyFigure(NamedTuple):
    """A large number at the top of the page, such as ("64%", "rightly placed")."""

    value: str
    label: str


class Section(NamedTuple):
    """A titled part of a page, and what it contributes to the page's opening."""

    anchor: str  # the HTML id
    title: str
    blocks: Sequence[Block]
    link_text: str = ""  # for the navigation bar, if the title is too long
    overview: str = ""  # one sentence
    key_figures: Sequence[KeyFigure] = ()
    warnings: Sequence[str] = ()
