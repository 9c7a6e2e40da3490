"""A colour for each population, which does not depend on K."""

from functools import cache

import numpy as np

from popstrata_kernels.arrays import F64

INK, GREY, PALE = "#222222", "#5f6368", "#b8bcc2"
_OKABE_ITO = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"]
# Linear RGB as seen with all cones, without the long-wave ones, and without the middle ones.
_VISIONS = np.array(
    [
        np.eye(3),
        [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]],
        [[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]],
    ]
)
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
_LIGHTNESS, _CHROMA = (0.33, 0.86), (0.06, 0.19)  # clear of ink and paper, and neither grey nor glaring
_PALEST_TINTED = 0.8


def _levels(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))


def _seen(levels: F64) -> F64:
    """[vision, colour, 3] in Oklab, where distance is about the perceived difference."""
    linear = np.where(levels <= 10, levels / 255 / 12.92, ((levels / 255 + 0.055) / 1.055) ** 2.4)
    visible = (linear @ _VISIONS.transpose(0, 2, 1)).clip(0)
    result: F64 = np.cbrt(visible @ _TO_CONES.T) @ _TO_OKLAB.T
    return result


@cache
def palette(count: int) -> tuple[str, ...]:
    """Okabe and Ito's colours, and then each time the one that is farthest from all others in any vision."""
    chosen = _OKABE_ITO[:count]
    if count > len(chosen):
        levels: F64 = 15 * np.indices((18, 18, 18), np.float64).reshape(3, -1).T
        lightness, *hue = _seen(levels)[0].T
        for values, (low, high) in ((lightness, _LIGHTNESS), (np.hypot(*hue), _CHROMA)):
            levels[(values < low) | (values > high)] = np.nan
        levels = levels[~np.isnan(levels[:, 0])]
        seen, nearest = _seen(levels), np.full(len(levels), np.inf)
        for k in range(count):
            if k == len(chosen):
                chosen.append("#" + bytes(levels[nearest.round(6).argmax()].astype(np.uint8)).hex())
            own = _seen(np.array([_levels(chosen[k])], float))
            nearest = np.minimum(nearest, np.linalg.norm(seen - own, axis=2).min(axis=0))
    return tuple(chosen)


def colour_of(population: int | str) -> str:
    """Populations count from 1. `all` is grey."""
    return GREY if population == "all" else palette(int(population))[-1]


def beside(colour: str) -> str:
    """A second shade, for every other chromosome. A pale colour's tint would not show on paper."""
    if _seen(np.array([_levels(colour)], float))[0, 0, 0] < _PALEST_TINTED:
        return tint(colour)
    return "#" + bytes(round(0.72 * level) for level in _levels(colour)).hex()


def tint(colour: str, white: float = 0.45) -> str:
    return "#" + bytes(round(level + white * (255 - level)) for level in _levels(colour)).hex()
