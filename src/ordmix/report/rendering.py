"""The Jinja environment, and the page that holds a list of sections."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ordmix.charts import style
from ordmix.common.formatting import format_count
from ordmix.common.version import __version__
from ordmix.report import formatting
from ordmix.report.blocks import Section
from ordmix.report.svg import SvgLayout

if TYPE_CHECKING:
    from jinja2 import Environment

_FILTERS = (
    format_count,
    formatting.format_integer,
    formatting.format_mastery,
    formatting.format_message,
    formatting.format_names,
    formatting.format_optional,
    formatting.format_people,
    formatting.format_percent,
    formatting.format_probability,
    formatting.insert_word_breaks,
)


@cache
def get_environment() -> "Environment":
    """Return the environment. Every value is escaped, and an undefined name is an error."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"SvgLayout": SvgLayout, "palette": style, "version": __version__}
    environment.filters |= {function.__name__: function for function in _FILTERS}
    return environment


def render_page(
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    warnings: Sequence[str] = (),
    footer: str = "",
    leads_with_overview: bool = False,
) -> str:
    """Render a whole page.

    A box collects the key figures and overviews of `sections`. It follows the first section, or
    with `leads_with_overview` precedes it.
    """
    template = get_environment().get_template("page.html")
    return template.render(
        title=title,
        subtitle=subtitle,
        sections=[section for section in sections if section.blocks],
        key_figures=[figure for section in sections for figure in section.key_figures],
        overviews=[section.overview for section in sections if section.overview],
        warnings=list(dict.fromkeys(warnings)),
        footer=footer,
        leads_with_overview=leads_with_overview,
    )
