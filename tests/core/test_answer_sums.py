"""The vectorized sums over answers, against products with an indicator array."""

import numpy as np
import pytest

from ordmix.inference.group_sums import sum_by_answer, sum_by_row


@pytest.mark.parametrize("row_count", [0, 17])
@pytest.mark.parametrize("column_count", [0, 1, 4, 7, 9, 32, 70])
def test_sums_match_indicator_products_for_any_padding(row_count, column_count):
    rng = np.random.default_rng(column_count)
    codes = rng.integers(-1, 100, (row_count, 5)).astype(np.int8)
    codes[::3, ::2] = -1
    indicators = codes[..., None] == np.arange(100)
    by_cell = rng.normal(size=(5, 100, column_count))
    by_row = rng.normal(size=(row_count, column_count))

    expected = np.einsum("ijk,jkc->ic", indicators, by_cell)
    np.testing.assert_allclose(sum_by_row(codes, by_cell), expected, atol=1e-12, strict=True)
    expected = np.einsum("ijk,ic->jkc", indicators, by_row)
    np.testing.assert_allclose(sum_by_answer(codes, by_row, 100), expected, atol=1e-12, strict=True)
