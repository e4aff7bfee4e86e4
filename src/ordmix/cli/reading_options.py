"""The options that are arguments of `read_responses`."""

from ordmix.cli.declarations import JoinValues, Option


def _make_option(name: str, metavar: str, text: str) -> Option:
    return Option(name, text, metavar=metavar, action=JoinValues)


#: How a file is read, whether it is fitted or scored.
FILE_OPTIONS = [
    _make_option(
        "id_column", "COLUMN", "the column of IDs (default: one that evidently holds them)"
    ),
    _make_option("missing", "CODES", "codes that mean no answer, such as 9,99 or --missing=-9"),
    _make_option("omitted", "CODES", "codes to score as wrong, such as that of a skipped item"),
    _make_option(
        "long", "ID,ITEM,ANSWER", "the three columns of a file that has one answer in each row"
    ),
    _make_option("sheet", "SHEET", "a workbook's sheet, by name or by number from 1"),
    _make_option("encoding", "NAME", "of a text file, such as cp932 (default: UTF-8)"),
    _make_option("separator", "CHARACTER", "of a text file (default: whichever of , ; tab | fits)"),
    _make_option("header_row", "ROW", "the row of column names, from 1; 0 if there is none"),
    _make_option("skip_rows", "ROWS", "rows that are not people, such as 2,3"),
    _make_option("short_rows", "RULE", "'pad' reads a short row's absent cells as empty"),
    _make_option("keep_columns", "COLUMNS", "columns to copy into the results, unfitted"),
    Option("id_column", "number the rows instead", flag="--no-id-column", action="store_false"),
]

#: How its columns are encoded, which a saved model knows already.
CODING_OPTIONS = [
    _make_option(
        "items",
        "COLUMNS",
        "names, numbers (#3), ranges (Q1:Q28) or patterns (Q*) (default: the rest)",
    ),
    _make_option(
        "categories",
        "CODES",
        "lowest first: 1-5, low,medium,high, or by column Q1:Q5=1-4;Q6=no,yes",
    ),
    Option(
        "nominal",
        "items whose categories have no order (alone: all items)",
        metavar="ITEMS",
        action=JoinValues,
        nargs="?",
        const="*",
    ),
    _make_option("reverse", "ITEMS", "items whose order is to be reversed"),
    _make_option(
        "key", "KEY", "right options of multiple-choice items: a file of items and keys, or a list"
    ),
    _make_option("skipped", "RULE", "an empty cell is 'missing' (default) or 'wrong'"),
    _make_option("quantiles", "N", "cut continuous measurements into N categories of equal size"),
    _make_option("item_info", "FILE", "a table of the items with their text and field"),
    _make_option(
        "labels", "COLUMN", "known classes, empty where unknown; or each class's probability column"
    ),
    _make_option("label_sets", "SETS", "the classes that vague labels may mean: 'unsure=a,b'"),
    _make_option("weights", "COLUMN", "each row's count or sampling weight"),
    Option(
        "weight_type",
        "what the weights are (default: fractional ones are sampling weights)",
        choices=("auto", "frequency", "sampling"),
    ),
    _make_option("strata", "COLUMN", "the survey's strata"),
    _make_option("psu", "COLUMN", "the survey's primary sampling units"),
    _make_option("replicate_weights", "COLUMNS", "the survey's replicate weights"),
    _make_option(
        "replicate_scale", "NUMBER", "the factor of their variance formula (default: derived)"
    ),
    _make_option("covariates", "COLUMNS", "columns that predict the class"),
]
