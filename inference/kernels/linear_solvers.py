"""Gaussian elimination for the small systems of Newton's method, where a LAPACK call is slower."""

from ordmix.common.array_types import FloatArray
from ordmix.inference.kernels.jit import jit_compile


@jit_compile
def eliminate_unknowns(system: FloatArray, n_pivots: int, size: int) -> None:
    """Eliminate the first unknowns of a symmetric system, in place and without pivoting.

    `system[:size, :size]` holds the matrix's upper triangle, and column `size` the right side.
    """
    for pivot in range(n_pivots):
        for row in range(pivot + 1, size):
            factor = system[pivot, row] / system[pivot, pivot]
            if factor != 0.0:
                for column in range(row, size + 1):
                    system[row, column] -= factor * system[pivot, column]


@jit_compile
def substitute_backward(system: FloatArray, n_pivots: int, size: int, solution: FloatArray) -> None:
    """Solve for the eliminated unknowns, given the others in `solution[n_pivots:]`."""
    for row in range(n_pivots - 1, -1, -1):
        remainder = system[row, size]
        for column in range(row + 1, size):
            remainder -= system[row, column] * solution[column]
        solution[row] = remainder / system[row, row]


@jit_compile
def solve_banded(bands: FloatArray, right: FloatArray, size: int, width: int) -> None:
    """Overwrite `right` with the solution, where `bands[i, d]` is the matrix at (i, i + d)."""
    for pivot in range(size):
        bands[pivot, 0] = 1.0 / bands[pivot, 0]
        n_offsets = min(width, size - 1 - pivot)
        for d in range(1, n_offsets + 1):
            factor = bands[pivot, d] * bands[pivot, 0]
            right[pivot + d] -= factor * right[pivot]
            for e in range(d, n_offsets + 1):
                bands[pivot + d, e - d] -= factor * bands[pivot, e]
    for row in range(size - 1, -1, -1):
        for d in range(1, min(width, size - 1 - row) + 1):
            right[row] -= bands[row, d] * right[row + d]
        right[row] *= bands[row, 0]
