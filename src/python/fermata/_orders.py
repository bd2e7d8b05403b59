"""Compares, copies and packs the lists and arrays in which a sampler may keep its order."""

import array
import contextlib
import operator

from fermata import _arrays
from fermata._encoding import Encoded
from fermata._types import Value
from fermata.errors import InputError


def is_shuffled(new: Value, old: Value) -> bool:
    key = id if type(new) is list else int
    return (
        type(new) is type(old)
        and may_be_an_order(new)
        and sorted(map(key, new)) == sorted(map(key, old))
    )


def may_be_an_order(value: Value) -> bool:
    if _arrays.is_array(value):
        is_own = getattr(value, "base", None) is None  # Not a view of a mapped file.
        return value.ndim == 1 and len(value) > 0 and "int" in _arrays.type_name(value) and is_own
    return type(value) is list and len(value) > 0


def copy_of(value: Value, deeply: bool) -> Value:
    if _arrays.is_array(value):
        return _arrays.copy_of(value)
    if type(value) is not list:
        return value
    if deeply and value and may_be_an_order(value[0]):
        return [copy_of(item, deeply) for item in value]
    return list(value)


def is_same(new: Value, old: Value) -> bool:
    if new is old or type(new) is not type(old):
        return new is old
    if _arrays.is_array(new):
        return bool(new.shape == old.shape and (new == old).all())
    if type(new) is list:
        return len(new) == len(old) and (
            all(map(operator.is_, new, old)) or all(map(is_same, new, old))
        )
    return type(new) is int and new == old


def widest(order: Value) -> int:
    """Returns the size of the largest batch, or 0 for a list of single indices."""
    return max(map(len, filter(may_be_an_order, order))) if may_be_an_order(order[0]) else 0


def packed(order: Value) -> Value:
    """Returns None for a list that holds something other than indices. As JSON, a million of them
    would hold up each save."""
    if type(order) is list and set(map(type, order)) == {int}:
        with contextlib.suppress(OverflowError):
            return array.array("q", order).tobytes()
    try:
        return None if Encoded("order", order).live else order
    except InputError:
        return None


def unpacked(order: Value) -> Value:
    return array.array("q", order).tolist() if isinstance(order, bytes) else order
