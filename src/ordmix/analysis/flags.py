"""How often a flag is raised by chance."""

PERSON_RATE = 0.05  # of the people who answer as the model says
ITEM_RATE = 0.01  # of the items that are unrelated to the rest
TABLE_RATE = 0.05  # of the clean tests, for all the pairs or all the anchors together
