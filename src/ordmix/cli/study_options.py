"""The options that relate the classes to groups, covariates, outcomes and later waves."""

from pathlib import Path

from ordmix.cli.declarations import JoinValues, Option

STUDY_OPTIONS = [
    Option(
        "groups",
        "class shares by this column, such as a school; adds groups.csv",
        flag="--by",
        metavar="COLUMN",
    ),
    Option(
        "invariance",
        "test whether each item differs between the groups of --by; adds invariance.csv",
        action="store_true",
    ),
    Option(
        "split_items",
        "give these items their own profiles in each group of --by",
        action=JoinValues,
        metavar="ITEMS",
    ),
    Option(
        "regress_on",
        "odds ratios for these columns, with the classes held fixed; adds odds_ratios.csv",
        action=JoinValues,
        metavar="COLUMNS",
    ),
    Option(
        "interactions",
        "products of columns of --regress-on, such as age:sex",
        action=JoinValues,
        metavar="A:B",
    ),
    Option("reference", "the class that odds are against (default: the first)", metavar="CLASS"),
    Option(
        "outcome",
        "the mean or the shares of these columns by class; adds outcomes.csv",
        action=JoinValues,
        metavar="COLUMNS",
    ),
    Option(
        "categorical",
        "columns of --regress-on or --outcome whose numbers are categories",
        action=JoinValues,
        metavar="COLUMNS",
    ),
    Option(
        "waves",
        "later waves of the same people, in order; adds transitions.csv",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
    ),
    Option(
        "absent",
        "'missing' treats items that a file of --waves lacks as not shown",
        choices=("error", "missing"),
    ),
]
#: The file that each option adds.
STUDY_FILES = {
    "groups.csv": "groups",
    "invariance.csv": "invariance",
    "odds_ratios.csv": "regress_on",
    "outcomes.csv": "outcome",
    "transitions.csv": "waves",
}
