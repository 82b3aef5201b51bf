"""Checking that a binary COLMAP model is whole.

COLMAP trusts the counts in these files: given a truncated one, it can allocate for minutes or return garbage.
"""

import struct
from collections.abc import Callable, Mapping
from pathlib import Path

from panorama_hdr.errors import InputError

_U32, _U64 = struct.Struct("<I").unpack_from, struct.Struct("<Q").unpack_from
_POSE = 56  # a quaternion and a translation, as doubles


def check_binary_model(folder: Path, parameter_counts: Mapping[int, int]) -> None:
    """Walks each file's records. `parameter_counts` maps camera model numbers to their number of parameters."""
    record_ends: dict[str, Callable[[bytes, int], int]] = {
        "cameras.bin": lambda data, at: at + 24 + 8 * parameter_counts[_U32(data, at + 4)[0]],
        "images.bin": _image_end,
        "points3D.bin": lambda data, at: at + 51 + 8 * _U64(data, at + 43)[0],
        "frames.bin": lambda data, at: at + 12 + _POSE + 16 * _U32(data, at + 8 + _POSE)[0],
        "rigs.bin": _rig_end,
    }
    for name, record_end in record_ends.items():
        if not (folder / name).is_file():
            continue
        data, at = (folder / name).read_bytes(), 8
        try:
            for _ in range(_U64(data)[0]):
                at = record_end(data, at)
        except (struct.error, ValueError, LookupError, OverflowError):
            at = -1
        if at != len(data):
            raise InputError(f"{folder / name}: the COLMAP model is damaged or incomplete")


def _image_end(data: bytes, at: int) -> int:
    at = data.index(0, at + 8 + _POSE) + 1
    return at + 8 + 24 * _U64(data, at)[0]


def _rig_end(data: bytes, at: int) -> int:
    sensors = _U32(data, at + 4)[0]
    at += 16 if sensors else 8
    for _ in range(sensors - 1):
        at += 9 + _POSE * bool(data[at + 8])
    return at
