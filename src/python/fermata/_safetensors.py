"""Lays out a safetensors file over arrays that stay where they are.

That format's own library copies each tensor, and refuses tied and transposed ones.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

from fermata import _arrays
from fermata._types import Array, Json

_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


class Layout(NamedTuple):
    header: bytes
    # The packed arrays that follow the header, and each one's offset in the file.
    arrays: list[Array]
    offsets: dict[str, int]


def lay_out(arrays: Mapping[str, Array], aliases: Mapping[str, str]) -> Layout:
    table: dict[str, Json] = {"__metadata__": {**aliases, "format": "pt"}}
    # Wide elements come first, so that all are aligned without a gap, which the format forbids.
    keys = sorted(arrays, key=lambda key: -(arrays[key].itemsize & -arrays[key].itemsize))
    end = 0
    for key in keys:
        array = arrays[key]
        name = _TYPES.get(_arrays.type_name(array))
        # A type that the format lacks is stored as bytes, along one more axis.
        shape = list(array.shape) if name else [*array.shape, array.itemsize]
        start, end = end, end + _arrays.size_of(array)
        table[key] = {"dtype": name or "U8", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(table, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % 64)
    header = len(text).to_bytes(8, "little") + text
    offsets = {key: len(header) + table[key]["data_offsets"][0] for key in keys}
    return Layout(header, [_arrays.packed(arrays[key]) for key in keys], offsets)
