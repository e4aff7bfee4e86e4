"""The rank model's parameters and constraints, as a graph.

A *node* is a boundary probability, P(answer >= k | rank r): an entry of Shojima's reference
matrix V. An *edge* joins two nodes whose difference, its *gap*, must be positive. Down an item's
boundaries the gaps are its category probabilities (eq. 8-10). Along its ranks, in a monotone
model, they are the steps that make every boundary rise with rank.

Node values live in one vector. Two constants, 1 and 0, follow the free nodes.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ordmix.common.array_types import FloatArray, IntArray
from ordmix.inference.cumulative import build_initial_boundaries

ZERO, ONE = -1, -2  # where the constants are, counting from the end of the vector


class Edges(NamedTuple):
    upper: IntArray
    lower: IntArray
    cell: IntArray  # the gap's index in the flattened table, or -1 for a step between ranks
    barrier: FloatArray  # 1 where the prior holds the gap open; the other gaps then follow
    item_edges: IntArray  # (item + 1,) each item's first edge
    item_nodes: IntArray  # (item + 1,) each item's first node


class Nesting(NamedTuple):
    """An order in which each node lies between nodes that come before it."""

    node: IntArray
    above: IntArray  # the node is above this one
    below: IntArray  # and below this one, a higher rank,
    also_below: IntArray  # and below this one, the boundary before


class ConstraintGraph(NamedTuple):
    nodes: IntArray  # (boundary, rank) for the items that are not anchored
    edges: Edges
    nesting: Nesting
    rise_power: FloatArray  # (boundary,) see `coordinates`; empty if there is none
    centre: FloatArray  # values well inside all the constraints


@lru_cache(maxsize=32)
def build_constraint_graph(
    n_categories: tuple[int, ...], width: int, n_ranks: int, monotone: bool
) -> ConstraintGraph:
    """The graph of a table with `width` categories. An anchored item has 0 in `n_categories`."""
    nodes, edges, nesting, centre = [np.empty((0, n_ranks), int)], [], [], []
    item_edges, item_nodes = [0], [0]
    for item, size in enumerate(n_categories):
        grid, own_edges, own_nesting, own_centre = _build_item_graph(size, n_ranks, monotone)
        nodes.append(grid + item_nodes[-1])
        shifts = np.array([item_nodes[-1], item_nodes[-1], item * width * n_ranks, 0])
        edges.append(own_edges + shifts * (own_edges >= 0))
        nesting.append(own_nesting + item_nodes[-1] * (own_nesting >= 0))
        centre.append(own_centre)
        item_edges.append(item_edges[-1] + len(own_edges))
        item_nodes.append(item_nodes[-1] + grid.size)
    rising = n_categories if monotone and n_ranks > 2 else ()
    upper, lower, cell, barrier = np.concatenate(edges).T.copy()
    return ConstraintGraph(
        np.concatenate(nodes),
        Edges(upper, lower, cell, barrier * 1.0, np.array(item_edges), np.array(item_nodes)),
        Nesting(*np.concatenate(nesting).T.copy()),
        np.array([(n_ranks - 2) / (size - 1) for size in rising for _ in range(size - 1)], float),
        np.concatenate([*centre, [1.0, 0.0]]),
    )


@lru_cache(maxsize=256)
def _build_item_graph(
    n_categories: int, n_ranks: int, monotone: bool
) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
    n_boundaries, top = max(n_categories - 1, 0), n_ranks - 1
    # Numbered across the shorter side, which keeps Newton's system in a narrow band.
    layout: Literal["C", "F"] = "F" if n_boundaries < n_ranks else "C"
    grid = np.arange(n_boundaries * n_ranks).reshape(n_boundaries, n_ranks, order=layout)

    def get_node(k: int, r: int) -> int:
        """P(answer >= k | rank r), and its bounds past the ends."""
        if k == 0 or r > top:
            return ONE
        return ZERO if k == n_categories or r < 0 else int(grid[k - 1, r])

    edges: list[tuple[int, int, int, int]] = []
    for k, r in np.ndindex(n_categories, n_ranks):
        implied = monotone and ((k == 0 and r < top) or (k == n_boundaries and r > 0))
        edges.append((get_node(k, r), get_node(k + 1, r), k * n_ranks + r, not implied))
        if monotone and k > 0 and r > 0:
            edges.append((get_node(k, r), get_node(k, r - 1), -1, True))

    order = [(r, -1, n_ranks) for r in range(n_ranks)]
    if monotone and top:
        order = [(top, -1, n_ranks), (0, -1, top), *_order_by_bisection(0, top)]
    nesting = [
        (get_node(k, r), get_node(k, left), get_node(k, right), get_node(k - 1, r))
        for k in range(1, n_categories)
        for r, left, right in order
    ]
    return (
        grid,
        _to_matrix(edges),
        _to_matrix(nesting),
        build_initial_boundaries(n_categories, n_ranks).ravel(layout),
    )


def _order_by_bisection(left: int, right: int) -> list[tuple[int, int, int]]:
    middle = (left + right) // 2
    if middle == left:
        return []
    return [
        (middle, left, right),
        *_order_by_bisection(left, middle),
        *_order_by_bisection(middle, right),
    ]


def _to_matrix(rows: list[tuple[int, int, int, int]]) -> IntArray:
    return np.array(rows, np.int64).reshape(-1, 4)
