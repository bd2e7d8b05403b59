"""Has a sampler or a stream make what it makes on first use, before it gets its saved values.

Putting a saved generator into an empty attribute would skip the code that makes one, and that code
may set up more. So a pass is begun twice, and dropped. What only the first try changes has been set
up, and stays. What the second changes too is a position or a buffer, and is put back.
"""

import collections
import copy
import operator
from collections.abc import Iterator, Mapping

from fermata import _arrays, _generators, _inspection, _orders
from fermata._source import Pass
from fermata._types import Value

_CONTAINERS = {list, set, dict, collections.deque, collections.defaultdict, collections.OrderedDict}
# One item might leave a buffer as it was.
_ITEMS_OF_SECOND_TRY = 3


def rehearse(root: Value, this_pass: Pass, parts: Mapping[str, Value]) -> None:
    attributes = [
        (part.__dict__, name)
        for part in parts.values()
        if type(getattr(part, "__dict__", None)) is dict and not _generators.is_generator(part)
        for name, value in part.__dict__.items()
        if value is not None
    ]
    originals = [(owner[name], _snapshot(owner[name])) for owner, name in attributes]
    own = _inspection.generators_among(parts) | dict(this_pass.generators)
    generators = _generators.PrivateGenerators(this_pass.seeds_for(own), own)

    def begin() -> Iterator[Value]:
        _inspection.set_epoch(_inspection.iterables_among(parts), this_pass.epoch)
        return iter(root)

    def try_twice() -> set[int]:
        next(begin(), None)
        after_first = [_snapshot(owner.get(name)) for owner, name in attributes]
        items, moved = begin(), set()
        for _ in range(_ITEMS_OF_SECOND_TRY):
            next(items, None)
            for index, (owner, name) in enumerate(attributes):
                if not _is_unchanged(owner.get(name), after_first[index]):
                    moved.add(index)
        return moved

    moved = generators.call(try_twice)
    for index, ((owner, name), (value, snapshot)) in enumerate(
        zip(attributes, originals, strict=True)
    ):
        if index in moved or _orders.is_shuffled(owner.get(name), snapshot):
            owner[name] = _refilled(value, snapshot)


def _items_of(container: Value) -> Value:
    return container.values() if isinstance(container, dict) else container


def _snapshot(value: Value, depth: int = 2) -> Value:
    """Copies a container, and those in it, but not the samples that they may hold."""
    if _arrays.is_array(value) and _orders.may_be_an_order(value):
        return _arrays.copy_of(value)
    if type(value) not in _CONTAINERS or depth == 0:
        return value
    copied = copy.copy(value)
    if type(value) is not set and {list, collections.deque} & set(map(type, _items_of(value))):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            copied[key] = _snapshot(value[key], depth - 1)
    return copied


def _is_unchanged(value: Value, snapshot: Value) -> bool:
    if type(value) not in _CONTAINERS or value is snapshot:
        return _orders.is_same(value, snapshot)
    if type(value) is not type(snapshot) or len(value) != len(snapshot):
        return False
    pair = _items_of(value), _items_of(snapshot)
    return all(map(operator.is_, *pair)) or all(map(_is_unchanged, *pair))


def _refilled(value: Value, snapshot: Value) -> Value:
    """Another object may share the container."""
    if type(value) not in _CONTAINERS:
        return snapshot
    value.clear()
    (value.update if isinstance(value, dict | set) else value.extend)(snapshot)
    return value
