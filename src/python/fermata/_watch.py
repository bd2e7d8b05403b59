"""Finds what a pass over a sampler or a stream hands on to the next, and gives it to a resume."""

import collections
import contextlib
from collections.abc import Iterator

from fermata import _generators, _inspection, _kept_attributes, _rehearsal
from fermata._carryover import Values
from fermata._kept_attributes import KeptAttributes
from fermata._source import Pass
from fermata._types import Value


def name_of(part: Value, size: Value) -> str:
    """Names an object alike in every process. `size` tells its data from other data."""
    return f"{type(part).__name__} {size}"


class Watch:
    """Watches one pass over `root`, which is a sampler of `data`, or else a stream. The data has
    this `length`, if that is known. On other `ranks`, a part starts afresh."""

    def __init__(
        self, root: Value, this_pass: Pass, length: Value, ranks: int, data: Value = None
    ) -> None:
        self._root, self._pass, self._length, self._data = root, this_pass, length, data
        self._size = this_pass.carryover.first_length(this_pass.series, length), ranks
        self._owner_of_generators = f"generators of {name_of(root, self._size)}"
        self._attributes: list[KeptAttributes] = []
        self._lasting = this_pass.carryover.lasting_before(this_pass.key)
        self._last_found: dict[str, Value] | None = None

    @contextlib.contextmanager
    def during_pass(self) -> Iterator[None]:
        """First gives the parts what an earlier process has left them, and then their epoch."""
        carryover, key = self._pass.carryover, self._pass.key
        lasts = self._lasting is None or any(map(self._lasting.has, self._owners().values()))
        states = (lasts and carryover.take(self._owner_of_generators, key)) or {}
        taken = {owner: self._take(owner, part) for owner, part in self._owners().items()}
        if not states.keys() <= self._generators().keys() or any(
            _kept_attributes.lacks_a_list(part, taken[owner])
            for owner, part in self._owners().items()
        ):
            _rehearsal.rehearse(self._root, self._pass, self._parts())
        owners = self._owners()
        with contextlib.ExitStack() as at_the_end:
            for owner, part in owners.items():
                _kept_attributes.put(
                    part, taken.get(owner, carryover.take(owner, key) or {}), self._length
                )
                kept = carryover.start_of(owner, key)
                one = KeptAttributes(part, kept, self._data, self._length, carryover.undecided)
                at_the_end.enter_context(carryover.during_pass(owner, key, one.start, one.left))
                at_the_end.callback(one.end)
                self._attributes.append(one)
            at_the_end.enter_context(self._carrying_generators(states))
            _inspection.set_epoch(list(owners.values()), self._pass.epoch)
            yield

    def stop_searching(self) -> None:
        """Takes the generators that exist now for all that the pass will make."""
        self._last_found = self._generators()

    def undo(self) -> None:
        """Takes back what the pass has counted and shuffled."""
        for one in self._attributes:
            one.undo()

    def _parts(self) -> dict[str, Value]:
        return _inspection.parts_of("root", self._root, [self._data])

    def _owners(self) -> dict[str, Value]:
        owners, counts = {}, collections.Counter[str]()
        for part in _inspection.iterables_among(self._parts()):
            name = name_of(part, self._size)
            owners[name + "'" * counts[name]] = part
            counts[name] += 1
        return owners

    def _generators(self) -> dict[str, Value]:
        if self._last_found is not None:
            return self._last_found
        return _inspection.generators_among(self._parts())

    def _carrying_generators(self, states: Values) -> contextlib.AbstractContextManager[None]:
        """A pass leaves a generator that it has found as it was, so only those it makes change."""
        carryover, key, owner = self._pass.carryover, self._pass.key, self._owner_of_generators
        found = self._generators()
        for path in states.keys() & found.keys():
            _generators.set_state(found[path], states[path])
        kept = [path for path in carryover.start_of(owner, key) if path in found]
        start = {path: _generators.state_of(found[path]) for path in kept}

        def left() -> Values:
            known = set(map(id, [*found.values(), *self._pass.generators.values()]))
            made = {path: one for path, one in self._generators().items() if id(one) not in known}
            return start | {path: _generators.state_of(one) for path, one in made.items()}

        return carryover.during_pass(owner, key, start, left)

    def _take(self, owner: str, part: Value) -> Values:
        values, lasting = self._pass.carryover.take(owner, self._pass.key) or {}, self._lasting
        return {
            name: value
            for name, value in values.items()
            if not (lasting and lasting.was_set(part, name))
            or (
                lasting.was_empty(part, name) and _kept_attributes.has_same_items(part, name, value)
            )
        }
