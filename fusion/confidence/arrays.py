"""The checked forms of vectors, distributions and events, and sums that ignore order."""

from collections.abc import Iterable, Sequence, Set
from numbers import Integral
from typing import Final, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fusion.confidence.errors import ShapeError

Array: TypeAlias = NDArray[np.float64]
Event: TypeAlias = Set[int]

# Probabilities typed to six decimals still pass, and a forgotten normalisation does not.
SUM_TOLERANCE: Final = 1e-5


def numbers(name: str, values: ArrayLike, dimensions: int = 1) -> Array:
    """A fresh array of floats, which may be infinite."""
    wanted = f"the {name} must be a {'vector' if dimensions == 1 else 'matrix'} of numbers"
    try:
        array = np.array(values, dtype=np.float64, ndmin=dimensions)
    except (TypeError, ValueError):
        raise ShapeError(f"{wanted}, not {values!r}") from None
    if array.ndim != dimensions or not array.size:
        raise ShapeError(f"{wanted}, not of shape {array.shape}")
    return array


def finite(name: str, values: ArrayLike, dimensions: int = 1) -> Array:
    array = numbers(name, values, dimensions)
    if not np.isfinite(array).all():
        raise ShapeError(f"the {name} must be finite, not {values!r}")
    array.flags.writeable = False
    return array


def distribution(values: ArrayLike, name: str = "belief") -> Array:
    array = numbers(name, values)
    if not (array.min() >= 0 and abs(array.sum() - 1) <= SUM_TOLERANCE):
        raise ShapeError(f"the {name} must be probabilities that sum to 1, not {array.tolist()}")
    return array


def one_for_each_world(name: str, values: Array, size: int) -> Array:
    if len(values) != size:
        raise ShapeError(f"the {name} has {len(values)} entries; the belief has {size} worlds")
    return values


def worlds(event: Iterable[int], size: int) -> list[int]:
    """The members of an event, each an index below `size`."""
    members = list(event) if isinstance(event, Iterable) else [None]
    for world in members:
        if isinstance(world, bool) or not (isinstance(world, Integral) and 0 <= int(world) < size):
            raise ShapeError(f"an event is a set of worlds numbered from 0 to {size - 1}, not {event!r}")
    return [int(world) for world in members if world is not None]


def orderless_sum(terms: Sequence[Array]) -> Array:
    """Sorting each component first gives every permutation of the terms the same bits."""
    total: Array = np.sort(terms, axis=0).sum(axis=0) + 0.0  # + 0.0 turns −0 into 0
    return total
