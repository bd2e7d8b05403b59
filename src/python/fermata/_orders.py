"""Compares, copies and packs the lists and arrays in which a sampler may keep its order."""

import array
import collections
import contextlib
import itertools
import operator
from collections.abc import Iterator

from fermata import _arrays
from fermata._encoding import Encoded
from fermata._types import Value
from fermata.errors import InputError

_DICTS = dict, collections.defaultdict


def may_be_an_order(value: Value) -> bool:
    """A dict counts if it holds orders, such as one for each class of samples."""
    if _arrays.is_array(value):
        is_own = getattr(value, "base", None) is None  # Not a view of a mapped file.
        return value.ndim == 1 and len(value) > 0 and "int" in _arrays.type_name(value) and is_own
    if type(value) in _DICTS:
        first = next(iter(value.values()), None)
        return type(first) is list or (_arrays.is_array(first) and may_be_an_order(first))
    return type(value) is list and len(value) > 0


def is_shuffled(new: Value, old: Value) -> bool:
    if type(new) is not type(old) or type(new) in _DICTS or not may_be_an_order(new):
        return False
    key = id if type(new) is list else int
    return not is_same(new, old) and sorted(map(key, new)) == sorted(map(key, old))


def copy_of(value: Value, deeply: bool) -> Value:
    if _arrays.is_array(value):
        return _arrays.copy_of(value)
    if type(value) in _DICTS and deeply:
        copied = value.copy()
        copied.update({key: copy_of(item, deeply) for key, item in value.items()})
        return copied
    if type(value) is not list:
        return value
    if deeply and value and (type(value[0]) is list or may_be_an_order(value[0])):
        return [copy_of(item, deeply) for item in value]
    return list(value)


def is_same(new: Value, old: Value) -> bool:
    if new is old or type(new) is not type(old):
        return new is old
    if _arrays.is_array(new):
        return bool(new.shape == old.shape and (new == old).all())
    if type(new) in _DICTS:
        return list(new) == list(old) and is_same(list(new.values()), list(old.values()))
    if type(new) is list:
        return len(new) == len(old) and (
            all(map(operator.is_, new, old)) or all(map(is_same, new, old))
        )
    return type(new) is int and new == old


def _batches_of(order: Value) -> Iterator[Value]:
    items = order.values() if type(order) in _DICTS else order
    return (one if may_be_an_order(one) else [one] for one in items)


def widest(order: Value) -> int:
    """Returns the size of the largest batch."""
    return max(map(len, _batches_of(order)))


def items_in(order: Value) -> collections.Counter[str]:
    """Counts the indices of an order, whatever its batches."""
    return collections.Counter(map(repr, itertools.chain.from_iterable(_batches_of(order))))


def packed(order: Value) -> Value:
    """Returns None for a list that holds something other than indices. As JSON, a million of them
    would hold up each save."""
    if type(order) is list:
        is_nested = set(map(type, order)) == {list}
        indices = list(itertools.chain.from_iterable(order)) if is_nested else order
        if set(map(type, indices)) == {int}:
            with contextlib.suppress(OverflowError):
                sizes = array.array("q", map(len, order)).tobytes() if is_nested else None
                return array.array("q", indices).tobytes(), sizes
    try:
        return None if Encoded("order", order).live else order
    except InputError:
        return None


def unpacked(order: Value) -> Value:
    if not isinstance(order, tuple):
        return order
    indices, sizes = array.array("q", order[0]).tolist(), order[1]
    if sizes is None:
        return indices
    ends = itertools.accumulate(array.array("q", sizes), initial=0)
    return [indices[start:end] for start, end in itertools.pairwise(ends)]
