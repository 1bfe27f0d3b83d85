"""Random numbers that depend on a seed and a cell's place alone."""

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.jit import kernel


def noise(seed: int, stream: int, top: int, left: int, shape: tuple[int, ...]) -> Array:
    """Return float32 values that are uniform between -1 and 1."""
    out = np.empty(shape, np.float32)
    _hash(
        np.random.SeedSequence(seed).generate_state(stream + 1, np.uint64)[stream], top, left, out
    )
    return out


@kernel
def _hash(salt: np.uint64, top: int, left: int, out: Array) -> None:
    """Mix each cell's row and column by multiplying and shifting, as SplitMix64 does."""
    for row in range(out.shape[0]):
        start, result = salt + np.uint64(((top + row) << 32) + left), out[row]
        for col in range(result.size):
            bits = (start + np.uint64(col)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0x94D049BB133111EB)
            result[col] = np.float32(np.int32(bits >> np.uint64(32))) * np.float32(2.0**-31)
