"""The ordered stereotype model (Anderson 1984): adjacent categories, with estimated scores.

    log(P(Y = k) / P(Y = k + 1)) = cutpoint_k - (score_{k+1} - score_k) * effect

Summing gives Anderson's form, `log(P(Y = k) / P(Y = 1)) = mu_k + score_k * effect`, in which
`mu_k` is minus the sum of the cutpoints below category k.
"""

from dataclasses import replace

from ordmix.models.ordinal.links.adjacent_category import ADJACENT_CATEGORY

STEREOTYPE = replace(ADJACENT_CATEGORY, scored=True)
