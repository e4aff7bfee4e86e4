"""The panels of a biclustering's field profiles."""

from ordmix.analysis.fields import require_fields
from ordmix.charts.panels import DEFAULT_PROB, Panel, build_profile_panels
from ordmix.common.formatting import format_display_name
from ordmix.estimation.state import FitState


def build_field_panels(state: FitState, prob: float = DEFAULT_PROB) -> list[Panel]:
    """Build a panel for each field, from the profile of its first item."""
    solution = require_fields(state)
    indices = solution.indices.tolist()
    items = [solution.items[indices.index(field)] for field in range(len(solution.names))]
    pairs = zip(build_profile_panels(state, "item", items, prob), solution.names, strict=True)
    return [panel._replace(title=format_display_name("field", name)) for panel, name in pairs]
