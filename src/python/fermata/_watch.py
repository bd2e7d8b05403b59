"""Finds out which attributes of a sampler or a stream a pass hands on to the next.

They are a number that the pass raises by one or that the next goes on from, a generator that it
makes, and a sampler's list of indices that it makes or shuffles. A stream's lists may be the data
itself, so they are put back into their order instead.
"""

import collections
import contextlib
import dataclasses
import operator
from collections.abc import Collection, Iterator

from fermata import _arrays, _generators, _inspection
from fermata._carryover import Carryover, Values
from fermata._encoding import Encoded
from fermata._source import Pass
from fermata._types import Value
from fermata.errors import InputError


def name_of(part: Value) -> str:
    """Names an object alike in every process."""
    return f"{type(part).__name__} {_inspection.length_of(part)}"


class Watch:
    """Watches one pass over `root`, which is a sampler of `data`, or else a stream."""

    def __init__(self, root: Value, this_pass: Pass, data: Value = None) -> None:
        self._root, self._pass, self._data = root, this_pass, data
        self._owner_of_generators = f"generators of {name_of(root)}"
        self._attributes: list[_Attributes] = []

    @contextlib.contextmanager
    def during_pass(self) -> Iterator[None]:
        """First gives the parts what an earlier process has left them, and then their epoch."""
        if self._lacks_what_a_pass_makes():
            self._rehearse()
        carryover, key = self._pass.carryover, self._pass.key
        owners = self._owners()
        with contextlib.ExitStack() as at_the_end:
            for owner, part in owners.items():
                part.__dict__.update(carryover.take(owner, key) or {})
                one = _Attributes(part, carryover.start_of(owner, key), self._data, carryover)
                at_the_end.enter_context(carryover.during_pass(owner, key, one.start, one.left))
                at_the_end.callback(one.end)
                self._attributes.append(one)
            at_the_end.enter_context(self._carrying_generators())
            _inspection.set_epoch(list(owners.values()), self._pass.epoch)
            yield

    def undo(self) -> None:
        """Takes back what the pass has counted and shuffled."""
        for one in self._attributes:
            one.undo_counts()
            one.undo_shuffles()

    def _parts(self) -> dict[str, Value]:
        return _inspection.parts_of("root", self._root, [self._data])

    def _owners(self) -> dict[str, Value]:
        owners, counts = {}, collections.Counter[str]()
        for part in _inspection.iterables_among(self._parts()):
            name = name_of(part)
            owners[name + "'" * counts[name]] = part
            counts[name] += 1
        return owners

    def _generators(self) -> dict[str, Value]:
        return _inspection.generators_among(self._parts())

    def _carrying_generators(self) -> contextlib.AbstractContextManager[None]:
        """A pass leaves a generator that it has found as it was, so only those it makes change."""
        carryover, key, owner = self._pass.carryover, self._pass.key, self._owner_of_generators
        found = self._generators()
        for path, state in (carryover.take(owner, key) or {}).items():
            if path in found:
                _generators.set_state(found[path], state)
        kept = [path for path in carryover.start_of(owner, key) if path in found]
        start = {path: _generators.state_of(found[path]) for path in kept}

        def left() -> Values:
            known = set(map(id, [*found.values(), *self._pass.generators.values()]))
            made = {path: one for path, one in self._generators().items() if id(one) not in known}
            return start | {path: _generators.state_of(one) for path, one in made.items()}

        return carryover.during_pass(owner, key, start, left)

    def _lacks_what_a_pass_makes(self) -> bool:
        carryover, key = self._pass.carryover, self._pass.key
        generators = carryover.take(self._owner_of_generators, key) or {}
        return not generators.keys() <= self._generators().keys() or any(
            _may_be_an_order(value) and not _may_be_an_order(part.__dict__.get(name))
            for owner, part in self._owners().items()
            for name, value in (carryover.take(owner, key) or {}).items()
        )

    def _rehearse(self) -> None:
        """Begins a pass and drops it, since the code that makes a thing may set up more."""
        rehearsal = dataclasses.replace(self._pass, start=None, carryover=Carryover())
        watch = Watch(self._root, rehearsal, self._data)
        with watch.during_pass():
            own = self._generators() | dict(rehearsal.generators)
            generators = _generators.PrivateGenerators(rehearsal.seeds_for(own), own)
            generators.call(lambda: next(iter(self._root), None))
            watch.undo()


class _Attributes:
    """The numbers and lists of one part. Those in `kept` have been handed on before."""

    def __init__(
        self, part: Value, kept: Collection[str], data: Value, carryover: Carryover
    ) -> None:
        self._part, self._data, self._undecided = part, data, carryover.undecided
        self._before = dict(part.__dict__)
        self._orders = {
            name: _copy_of(value, deeply=data is not None)
            for name, value in self._before.items()
            if self._is_order(value)
        }
        self.start: Values = {}
        for name, value in sorted(self._before.items()):
            goes_on = type(value) is int and self._undecided.pop((id(part), name), None) == value
            if goes_on or (name in kept and (type(value) is int or name in self._orders)):
                self.start[name] = self._orders.get(name, value)

    def left(self) -> Values:
        left = dict(self.start)
        for name, new in self._part.__dict__.items():
            if self._is_count(name) or (self._data is not None and self._is_new_order(name)):
                left[name] = new
        return dict(sorted(left.items()))

    def end(self) -> None:
        for name in filter(self._rise_of, self._part.__dict__):
            self._undecided[id(self._part), name] = self._part.__dict__[name]
        if self._data is None:
            self.undo_shuffles()

    def undo_counts(self) -> None:
        for name in list(filter(self._is_count, self._part.__dict__)):
            self._part.__dict__[name] -= self._rise_of(name)

    def undo_shuffles(self) -> None:
        for name, old in self._orders.items():
            new = self._part.__dict__.get(name)
            if not _is_same(new, old) and _is_shuffled(new, old):
                self._before[name][:] = old
                self._part.__dict__[name] = self._before[name]

    def _rise_of(self, name: str) -> int:
        """A number may start as an attribute of the class."""
        new = self._part.__dict__[name]
        if type(new) is not int or (name == "epoch" and hasattr(self._part, "set_epoch")):
            return 0
        old = self._before.get(name, getattr(type(self._part), name, None))
        return new - old if type(old) is int else 0

    def _is_count(self, name: str) -> bool:
        rise = self._rise_of(name)
        return rise == 1 or (rise != 0 and name in self.start)

    def _is_order(self, value: Value) -> bool:
        return value is not self._data and _may_be_an_order(value)

    def _is_new_order(self, name: str) -> bool:
        new = self._part.__dict__[name]
        is_new = self._is_order(new) and not _is_same(new, self._orders.get(name))
        return is_new and _can_be_saved(new)


def _can_be_saved(order: Value) -> bool:
    """A list may hold something other than indices."""
    try:
        return not Encoded("order", order).live
    except InputError:
        return False


def _is_shuffled(new: Value, old: Value) -> bool:
    key = id if type(new) is list else int
    return (
        type(new) is type(old)
        and _may_be_an_order(new)
        and sorted(map(key, new)) == sorted(map(key, old))
    )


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
        return len(new) == len(old) and (
            all(map(operator.is_, new, old)) or all(map(_is_same, new, old))
        )
    return type(new) is int and new == old
