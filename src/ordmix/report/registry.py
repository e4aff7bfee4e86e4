"""The modules of `report/sections/`, in the order of the page. Each defines `EXTENSION`."""

SECTION_MODULES = (
    # What the classes mean
    "classes",
    "can_do",
    # How far to trust them
    "label_validation",
    "accuracy",
    "ability",
    # Groups, outcomes and change
    "groups",
    "associations",
    # Items
    "fields",
    "items",
    # People: on a page of their own
    "people",
    # For the analyst
    "data_summary",
    "standard_tables",
    "diagnostics",
)
