"""What is parked comes back bit for bit."""

import pickle

import numpy as np
import pytest

from xdrain._graph.scratch import Parked


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f4", ">f4", "i8", "c16", "u1,f8"])
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (7, 5), (700, 401)])
def test_arrays_of_any_kind_and_layout(dtype, shape, tmp_path):
    size = np.dtype(dtype).itemsize * np.prod(shape)
    random = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 256, size, np.uint8)
    cells = random.view(dtype).reshape(shape)
    frozen = cells.copy()
    frozen.flags.writeable = False
    arrays = [cells, cells.T, cells[::2], frozen]
    # A handle that arrives from another process goes straight to the disk.
    handle = pickle.loads(pickle.dumps(Parked(("name", arrays), str(tmp_path))))
    for again in (handle, pickle.loads(pickle.dumps(handle))):
        name, loaded = again.load()
        assert name == "name"
        for found, expected in zip(loaded, arrays, strict=True):
            assert found.shape == expected.shape
            assert found.astype(dtype).tobytes() == expected.tobytes()
