"""Many fits of the same data: model selection, cross-validation and the bootstrap test."""

from ordmix.selection.comparison import Selection
from ordmix.selection.search import select, select_upwards

__all__ = ["Selection", "select", "select_upwards"]
