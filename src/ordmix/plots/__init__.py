"""Figures of a fit or a posterior. Each function returns a matplotlib `Figure`.

Pyplot does not know these figures, so they need no closing. A notebook shows one when it is a
cell's value; `figure.savefig(path)` writes it.

Examples
--------
>>> import ordmix as om
>>> answers, _ = om.LatentRank(3).simulate(300, n_items=4)
>>> figure = om.plots.item_profiles(om.LatentRank(3).fit(answers))
>>> [axes.get_title() for axes in figure.axes]
['Q1', 'Q2', 'Q3', 'Q4']
"""

from ordmix.plots.can_do import plot_can_do_chart, plot_information
from ordmix.plots.checks import classification_table, predictive_checks, selection_curve
from ordmix.plots.class_profile_plot import class_profiles
from ordmix.plots.estimates import parameters
from ordmix.plots.fields import plot_answer_array, plot_field_profiles
from ordmix.plots.labels import plot_label_reliability
from ordmix.plots.people import (
    distance_profiles,
    distance_ranks,
    distribution,
    measurements,
    membership_profiles,
    score_by_class,
)
from ordmix.plots.profiles import (
    boundary_profiles,
    category_profiles,
    distractors,
    item_profiles,
    test_profile,
)

__all__ = [
    "boundary_profiles",
    "category_profiles",
    "class_profiles",
    "classification_table",
    "distance_profiles",
    "distance_ranks",
    "distractors",
    "distribution",
    "item_profiles",
    "measurements",
    "membership_profiles",
    "parameters",
    "plot_answer_array",
    "plot_can_do_chart",
    "plot_field_profiles",
    "plot_information",
    "plot_label_reliability",
    "predictive_checks",
    "score_by_class",
    "selection_curve",
    "test_profile",
]
