"""People's answers: read from files or tables, checked, and encoded once."""

from ordmix.data.alignment import align_by_id
from ordmix.data.coding import Coding
from ordmix.data.covariates import CovariateCoding
from ordmix.data.loading import as_responses, iter_responses, read_responses
from ordmix.data.responses import Responses
from ordmix.data.survey_design import SurveyDesign

__all__ = [
    "Coding",
    "CovariateCoding",
    "Responses",
    "SurveyDesign",
    "align_by_id",
    "as_responses",
    "iter_responses",
    "read_responses",
]
