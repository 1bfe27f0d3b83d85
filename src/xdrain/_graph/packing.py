"""A value that holds arrays, as compressed bytes.

Neighbouring cells differ in their low bytes, so each byte of a number goes to a plane of its own
before it is compressed. Blosc can do that too, but on Arm it takes longer than the compression.
"""

import pickle

import numpy as np

from xdrain._algorithms.tiles.box import Array
from xdrain._algorithms.tiles.jit import kernel

#: An array is packed in pieces of this many bytes, which stay in the CPU's cache.
_PIECE = 1 << 20


def packed(value: object) -> list[bytes]:
    """Return the bytes in parts, which are not worth a copy to join: an index, and then streams."""
    head, buffers = _pickled(value)
    arrays, streams = [], []
    for buffer in buffers:
        raw, width = np.frombuffer(buffer.raw(), np.uint8), memoryview(buffer).itemsize
        width = width if width in (2, 4, 8) else 1
        own = [_compressed(piece, width) for piece in _pieces(raw)]
        arrays.append((raw.size, width, [len(stream) for stream in own]))
        streams += own
    index = pickle.dumps((head, arrays))
    return [len(index).to_bytes(8) + index, *streams]


def unpacked(data: Array) -> object:
    """Return the value, from the joined parts."""
    start = 8 + int.from_bytes(data[:8].data)
    head, arrays = pickle.loads(data[8:start].data)
    buffers = []
    for size, width, lengths in arrays:
        buffers.append(raw := np.empty(size, np.uint8))
        for length, piece in zip(lengths, _pieces(raw), strict=True):
            _decompress(data[start : start + length], width, piece)
            start += length
    return pickle.loads(head, buffers=buffers)


def likely_size(value: object) -> int:
    """Guess the bytes of the packed value, without packing it. Terrain shrinks by half."""
    head, buffers = _pickled(value)
    return len(head) + sum(buffer.raw().nbytes for buffer in buffers) // 2


def _pickled(value: object) -> tuple[bytes, list[pickle.PickleBuffer]]:
    """The arrays are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    return pickle.dumps(value, 5, buffer_callback=buffers.append), buffers


def _pieces(raw: Array) -> list[Array]:
    return [raw[start : start + _PIECE] for start in range(0, raw.size, _PIECE)]


def _compressed(piece: Array, width: int) -> bytes:
    from numcodecs import blosc

    if width == 1:
        # Directions shrink little, and slowly. BloscLZ gives up on them, and still packs masks.
        return blosc.compress(piece, b"blosclz", 1, blosc.NOSHUFFLE)
    planes = np.empty((width, piece.size // width), np.uint8)
    _to_planes(piece, planes, (0,) * width)
    return blosc.compress(planes, b"lz4", 5, blosc.NOSHUFFLE)


def _decompress(stream: Array, width: int, piece: Array) -> None:
    from numcodecs import blosc

    if width == 1:
        blosc.decompress(stream, piece)
        return
    planes = np.empty((width, piece.size // width), np.uint8)
    blosc.decompress(stream, planes)
    _from_planes(planes, piece, (0,) * width)


@kernel
def _to_planes(raw: Array, planes: Array, number: tuple[int, ...]) -> None:
    """``number`` is as long as a number's bytes. The compiler knows that length, and vectorises."""
    for i in range(planes.shape[1]):
        for byte in range(len(number)):
            planes[byte, i] = raw[len(number) * i + byte]


@kernel
def _from_planes(planes: Array, raw: Array, number: tuple[int, ...]) -> None:
    """Undo `_to_planes`."""
    for i in range(planes.shape[1]):
        for byte in range(len(number)):
            raw[len(number) * i + byte] = planes[byte, i]
