"""The colours and text metrics that the plots and the report's charts share."""

import math

import numpy as np

INK = "#1f2933"
MUTED = "#5f6b7a"
LIGHT_GREY = "#a8b1bc"
GRID = "#e4e8ec"
BLUE = "#0072b2"
ORANGE = "#d55e00"

# Okabe and Ito's palette, then two of Paul Tol's: distinguishable with colour blindness.
_CATEGORICAL = (BLUE, "#e69f00", "#009e73", ORANGE, "#cc79a7", "#56b4e9", "#332288", "#999933")
# No blue, which is reserved for the key.
_DISTRACTOR = ("#e69f00", "#009e73", "#cc79a7", "#555555", ORANGE, "#999933", "#882255", "#aaaaaa")
# Viridis, without the yellow end, which has too little contrast with white.
_SEQUENTIAL_STOPS = np.array(
    [[68, 1, 84], [62, 74, 137], [38, 130, 142], [53, 183, 121], [170, 204, 40]]
)


def get_categorical_colours(count: int) -> list[str]:
    """Return `count` colours for unordered values."""
    if count > len(_CATEGORICAL):
        return get_sequential_colours(count)
    return list(_CATEGORICAL[:count])


def get_distractor_colours(count: int) -> list[str]:
    """Return `count` colours that differ from the key's; they repeat after eight."""
    return [_DISTRACTOR[index % len(_DISTRACTOR)] for index in range(count)]


def get_sequential_colours(count: int) -> list[str]:
    """Return `count` colours for ordered values, from dark to light."""
    if count == 1:
        return [BLUE]
    stops = range(len(_SEQUENTIAL_STOPS))
    positions = np.linspace(0, stops[-1], count)
    channels = [np.interp(positions, stops, channel) for channel in _SEQUENTIAL_STOPS.T]
    return ["#{:02x}{:02x}{:02x}".format(*rgb) for rgb in np.rint(channels).astype(int).T]


def truncate_text(name: object, width: int) -> str:
    """Fit `name` on one line of `width` columns. The middle is cut: names differ at the ends."""
    text = " ".join(str(name).split())
    if measure_text_width(text) <= width:
        return text
    length = max(width * len(text) // measure_text_width(text) - 1, 2)
    suffix_length = length // 3
    return f"{text[: length - suffix_length]}…{text[len(text) - suffix_length :]}"


def measure_text_width(text: str) -> int:
    """Return the width in columns; an East Asian character takes two."""
    return len(text) + sum(character >= "\u2e80" for character in text)


def select_tick_indices(tick_count: int, max_label_count: int) -> range:
    """Return the evenly spaced indices of the ticks that get a label."""
    return range(0, tick_count, max(math.ceil(tick_count / max(max_label_count, 1)), 1))
