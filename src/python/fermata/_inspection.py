"""Finds the state that samplers and data sets keep in their attributes."""

import contextlib
import copy
import types
import typing
from collections.abc import Iterator, Mapping, Sequence

from fermata import _arrays, _generators
from fermata._encoding import Encoded
from fermata._types import Value, imported
from fermata.errors import InputError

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


class Carryover:
    """What a pass over a sampler or a stream leaves behind for the next pass, and a resume needs.

    That is a number that the pass has raised by one or that the next has gone on from, and a
    sampler's list of indices that it has shuffled.

    A stream's lists may be the data itself, so they are put back into
    their order instead. A stream that has a `state_dict` leaves that.
    """

    def __init__(self, values: Mapping[str, Value] | None = None) -> None:
        self.values = dict(values or {})
        self._unapplied = set(self.values)
        # The other numbers that the last pass has changed. The script may yet set them back.
        self._left: dict[tuple[int, str], int] = {}

    def get(self, owner: Value, name: str) -> Value:
        return self.values.get(f"{_name_of(owner)} {name}")

    def take(self, owner: Value, name: str) -> Value:
        """Returns a value only if an earlier process has left it, and only once."""
        key = f"{_name_of(owner)} {name}"
        was_left, self._unapplied = key in self._unapplied, self._unapplied - {key}
        return copy.deepcopy(self.values[key]) if was_left else None

    def keep(self, owner: Value, name: str, value: Value) -> None:
        if value is not None:
            self.values[f"{_name_of(owner)} {name}"] = value

    @contextlib.contextmanager
    def during_pass(self, parts: Sequence[Value], epoch: int, data: Value = None) -> Iterator[None]:
        """The parts are those of a sampler of `data`, or else of a stream."""
        for part in parts if self._unapplied else ():
            for name in part.__dict__:
                if (value := self.take(part, name)) is not None:
                    part.__dict__[name] = value
        set_epoch(parts, epoch)
        before = [
            (part, name, value, _copy_of(value, deeply=data is not None))
            for part in parts
            for name, value in part.__dict__.items()
            if value is not data and (type(value) is int or _may_be_an_order(value))
            if not (name == "epoch" and hasattr(part, "set_epoch"))
        ]
        for part, name, value, _ in before:
            if type(value) is int and self._left.pop((id(part), name), None) == value:
                self.keep(part, name, value)
        try:
            yield
        finally:
            for part, name, original, old in before:
                new = part.__dict__.get(name)
                if type(old) is int:
                    if type(new) is int and (new == old + 1 or self.get(part, name) == old):
                        self.keep(part, name, new)
                    elif type(new) is int and new != old:
                        self._left[id(part), name] = new
                elif not _may_be_an_order(new) or _is_same(new, old):
                    continue
                elif data is not None:
                    with contextlib.suppress(InputError):  # It holds something other than indices.
                        Encoded(name, new)
                        self.keep(part, name, copy.deepcopy(new))
                elif _is_shuffled(new, old):
                    original[:] = old
                    part.__dict__[name] = original


def _name_of(owner: Value) -> str:
    return f"{type(owner).__name__} {length_of(owner)}"


def _is_shuffled(new: Value, old: Value) -> bool:
    key = id if type(new) is list else int
    return type(new) is type(old) and sorted(map(key, new)) == sorted(map(key, old))


def length_of(thing: Value) -> int | None:
    try:
        return len(thing)
    except (TypeError, NotImplementedError, OverflowError):
        return None


def _may_be_an_order(value: Value) -> bool:
    if _arrays.is_array(value):
        is_own = getattr(value, "base", None) is None  # Not a view of a mapped file.
        return value.ndim == 1 and len(value) > 0 and "int" in _arrays.type_name(value) and is_own
    return type(value) is list and len(value) > 0


def _copy_of(value: Value, deeply: bool) -> Value:
    if _arrays.is_array(value):
        return _arrays.copy_of(value)
    if type(value) is not list:
        return value
    if deeply and _may_be_an_order(value[0]):
        return [_copy_of(item, deeply) for item in value]
    return list(value)


def _is_same(new: Value, old: Value) -> bool:
    if new is old or type(new) is not type(old):
        return new is old
    if _arrays.is_array(new):
        return bool(new.shape == old.shape and (new == old).all())
    if type(new) is list:
        return len(new) == len(old) and all(
            a is b or _is_same(a, b) for a, b in zip(new, old, strict=True)
        )
    return type(new) is int and new == old
