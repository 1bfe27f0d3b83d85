"""Fractal terrain in which each height depends on the seed and the cell's place alone."""

import numpy as np

from xdrain._algorithms.tiles.box import Array, Box
from xdrain._algorithms.tiles.jit import kernel
from xdrain._algorithms.tiles.noise import noise

#: The widest hills and hollows are about 2 ** _OCTAVES cells across.
_OCTAVES = 12
_BASE = 1500.0
_FINEST_RELIEF = 0.5
_HURST = 0.9


def fractal(seed: int, box: Box) -> Array:
    """Return float32 heights: each octave is the coarser one, smoothly doubled, plus noise."""
    # The cells of each coarser octave that the finer one needs.
    windows = [(box.top, box.bottom, box.left, box.right)]
    for _ in range(_OCTAVES + 1):
        top, bottom, left, right = windows[-1]
        windows.append((top // 2, (bottom + 1) // 2 + 1, left // 2, (right + 1) // 2 + 1))
    top, bottom, left, right = windows.pop()
    z = np.full((bottom - top, right - left), _BASE, np.float32)
    for octave, (top, bottom, left, right) in reversed(list(enumerate(windows))):
        finer = noise(seed, octave, top, left, (bottom - top, right - left))
        _refine(z, top, left, np.float32(_FINEST_RELIEF * 2 ** (_HURST * octave)), finer)
        z = finer
    return z


@kernel
def _refine(coarse: Array, top: int, left: int, relief: np.float32, out: Array) -> None:
    """Turn the noise in ``out`` into heights, by adding the coarser octave, bilinearly doubled."""
    near, far = np.float32(0.75), np.float32(0.25)
    blend = np.empty(coarse.shape[1], np.float32)
    doubled = np.empty(2 * blend.size, np.float32)
    line = doubled[left & 1 :]
    for row in range(out.shape[0]):
        first = (top + row) // 2 - top // 2
        odd = (top + row) & 1
        closer, farther, result = coarse[first + odd], coarse[first + 1 - odd], out[row]
        for col in range(blend.size):
            blend[col] = near * closer[col] + far * farther[col]
        for col in range(blend.size - 1):
            doubled[2 * col] = near * blend[col] + far * blend[col + 1]
            doubled[2 * col + 1] = far * blend[col] + near * blend[col + 1]
        for col in range(result.size):
            result[col] = line[col] + relief * result[col]
