"""Finds the parts of samplers and data sets, among their attributes."""

import itertools
import types
import typing
from collections.abc import Iterator, Mapping, Sequence

from fermata import _arrays, _generators
from fermata._types import Value, imported

# These keep the search out of the data itself.
_MOST_ITEMS = 64
_MOST_PARTS = 2000
_MOST_DEPTH = 6


def parts_of(name: str, root: Value, leaving_out: Sequence[Value] = ()) -> dict[str, Value]:
    """Returns the objects that can be reached from `root`, by their paths, the outer ones first."""
    seen = {id(one) for one in leaving_out}
    found: dict[str, Value] = {}
    queue = [(name, root, 0)]
    for path, part, depth in queue:
        if id(part) in seen or isinstance(part, type | types.ModuleType | str | int | float):
            continue
        if typing.get_origin(part):  # An object that is made as `Sampler[int]()` has that type.
            continue
        seen.add(id(part))
        found[path] = part
        if len(queue) > _MOST_PARTS or depth == _MOST_DEPTH or _generators.is_generator(part):
            continue
        children: Value = getattr(part, "__dict__", {}).items()
        if isinstance(part, list | tuple | dict) and len(part) <= _MOST_ITEMS:
            children = part.items() if isinstance(part, dict) else enumerate(part)
        elif isinstance(part, types.MethodType):
            children = [("self", part.__self__)]
        queue += [(f"{path}.{key}", child, depth + 1) for key, child in children]
    return found


def generators_among(parts: Mapping[str, Value]) -> dict[str, Value]:
    shared = [imported("random")._inst, *_generators.on_the_host().values()]
    if numpy := imported("numpy"):
        shared.append(numpy.random.mtrand._rand)
    return {
        path: part
        for path, part in parts.items()
        if _generators.is_generator(part) and not any(part is one for one in shared)
    }


def iterables_among(parts: Mapping[str, Value]) -> list[Value]:
    return [
        part
        for part in parts.values()
        if hasattr(type(part), "__iter__")
        and hasattr(part, "__dict__")
        and not _arrays.is_array(part)
    ]


def set_epoch(parts: Sequence[Value], epoch: int) -> None:
    for part in parts:
        if callable(getattr(part, "set_epoch", None)):
            part.set_epoch(epoch)


def iterator_of(iterable: Value) -> Iterator[Value]:
    """An object that is its own iterator may start again at each `iter`, as `islice` calls it."""
    items = iter(iterable)
    return map(next, itertools.repeat(items)) if items is iterable else items


def length_of(thing: Value) -> int | None:
    try:
        return len(thing)
    except (TypeError, NotImplementedError, OverflowError):
        return None
