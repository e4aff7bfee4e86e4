"""The links of the ordinal mixture. To add one, write a file like these and list it here."""

from ordmix.models.ordinal.links.adjacent_category import ADJACENT_CATEGORY
from ordmix.models.ordinal.links.link import Link
from ordmix.models.ordinal.links.proportional_odds import PROPORTIONAL_ODDS
from ordmix.models.ordinal.links.stereotype import STEREOTYPE

__all__ = ["LINKS", "Link"]

LINKS: dict[str, Link] = {
    "proportional-odds": PROPORTIONAL_ODDS,
    "stereotype": STEREOTYPE,
    "adjacent-category": ADJACENT_CATEGORY,
}
