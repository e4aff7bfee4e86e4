"""The demo's exam: thirty mathematics items in five fields, and simulated answers."""

import numpy as np
import pandas as pd

_CLASS_COUNT, _CLASS_SIZE = 20, 30
_CLASS_DEVIATION = 0.35  # of a class's mean ability; the total standard deviation is 1
_MEDIAN_SLOPE = 1.5

#: By field, each item's text and its difficulty on a standard normal ability.
_ITEMS = {
    "Number": {
        "Add two three-digit numbers": -1.7,
        "Round to the nearest hundred": -1.2,
        "Multiply by a two-digit number": -0.8,
        "Subtract a negative number": -0.2,
        "Find the prime factors of a number": 0.5,
        "Write a number in standard form": 1.4,
    },
    "Fractions": {
        "Shade three quarters of a shape": -2.1,
        "Simplify a fraction": -1.0,
        "Turn a fraction into a percentage": -0.4,
        "Add fractions with unlike denominators": 0.0,
        "Divide by a fraction": 0.6,
        "Find the price before a discount": 1.6,
    },
    "Algebra": {
        "Continue a number sequence": -1.9,
        "Substitute into a formula": -0.9,
        "Solve a two-step equation": -0.3,
        "Expand a bracket": 0.3,
        "Find the gradient of a line": 0.7,
        "Solve simultaneous equations": 1.8,
    },
    "Geometry": {
        "Name a common solid": -1.9,
        "Find the area of a rectangle": -1.1,
        "Find a missing angle in a triangle": -0.2,
        "Find the volume of a cuboid": 0.0,
        "Use Pythagoras' theorem": 0.6,
        "Find the area of a sector": 1.5,
    },
    "Data": {
        "Read a bar chart": -2.2,
        "Find the mean of five numbers": -1.0,
        "Give the probability of one event": -0.3,
        "Interpret a scatter graph": 0.4,
        "Find the median from a frequency table": 0.5,
        "Use a tree diagram": 1.3,
    },
}


def simulate_exam() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the 0/1 answers with a column `class`, and the items' texts and fields."""
    rows = [(text, field, value) for field in _ITEMS for text, value in _ITEMS[field].items()]
    names = pd.Index([f"Q{number}" for number in range(1, len(rows) + 1)], name="item")
    items = pd.DataFrame(rows, names, ["text", "field", "difficulty"])
    rng = np.random.default_rng(0)
    classes = np.arange(_CLASS_COUNT).repeat(_CLASS_SIZE)
    abilities = rng.normal(0, _CLASS_DEVIATION, _CLASS_COUNT)[classes]
    abilities += rng.normal(0, np.sqrt(1 - _CLASS_DEVIATION**2), len(classes))
    slopes = _MEDIAN_SLOPE * rng.lognormal(0, 0.2, len(items))
    logits = slopes * (abilities[:, None] - items.pop("difficulty").to_numpy())
    answers = pd.DataFrame((rng.logistic(size=logits.shape) < logits) * 1, columns=names.tolist())
    answers["class"] = [f"9{chr(ord('A') + index)}" for index in classes]
    return answers, items
