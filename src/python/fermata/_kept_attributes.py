"""The numbers and lists that one part of a sampler or a stream hands on from pass to pass.

They are a number that a pass raises by one or that the next goes on from, and a sampler's list of
indices that it makes or changes. A stream's lists may be the data itself, so they are put back into
their order instead.
"""

from typing import TypedDict

from fermata import _orders
from fermata._carryover import Values
from fermata._types import Value


class _Order(TypedDict):
    order: Value
    # The list's length before any pass, or None if a pass has made it.
    first_length: int | None
    data_length: int | None


def _is_made(value: int | _Order) -> bool:
    return not isinstance(value, int) and value["first_length"] is None


def lacks_a_list(part: Value, values: Values) -> bool:
    made = (name for name, value in values.items() if _is_made(value))
    return any(not _orders.may_be_an_order(part.__dict__.get(name)) for name in made)


def has_same_items(part: Value, name: str, value: int | _Order) -> bool:
    if isinstance(value, int) or not _orders.may_be_an_order(live := part.__dict__.get(name)):
        return False
    return _orders.items_in(live) == _orders.items_in(_orders.unpacked(value["order"]))


def put(part: Value, values: Values, data_length: int | None) -> None:
    for name, value in values.items():
        if isinstance(value, int):
            part.__dict__[name] = value
        elif value["data_length"] == data_length or not _is_made(value):
            order = _orders.unpacked(value["order"])
            if _fits(order, value["first_length"], part.__dict__.get(name)):
                part.__dict__[name] = order


def _fits(order: Value, first_length: int | None, live: Value) -> bool:
    """A list that belongs to other settings, such as another batch size, must not come back."""
    if not _orders.may_be_an_order(live):
        return first_length is None
    if first_length is not None:
        return len(live) == first_length
    return len(order) in (0, len(live)) or _orders.widest(order) == _orders.widest(live)


class KeptAttributes:
    """Watches a part of a sampler of `data`, or else of a stream, during one pass. `kept` is what
    has been handed on so far."""

    def __init__(
        self,
        part: Value,
        kept: Values,
        data: Value,
        data_length: int | None,
        undecided: dict[tuple[int, str], int],
    ) -> None:
        self._part, self._data, self._undecided = part, data, undecided
        self._data_length = data_length
        self._before = dict(part.__dict__)
        self._orders = {
            name: _orders.copy_of(value, deeply=data is not None)
            for name, value in self._before.items()
            if self._is_order(value) or (name in kept and type(value) is list)
        }
        self._first_lengths = {name: len(order) for name, order in self._orders.items()} | {
            name: value["first_length"] for name, value in kept.items() if isinstance(value, dict)
        }
        self.start: Values = {}
        for name, value in sorted(self._before.items()):
            if type(value) is int:
                if undecided.pop((id(part), name), None) == value or name in kept:
                    self.start[name] = value
            elif name in kept and name in self._orders:
                self.start |= self._describe(name, self._orders[name])

    def left(self) -> Values:
        left: Values = {}
        for name, new in self._part.__dict__.items():
            if type(new) is int:
                if name in self.start or self._rise_of(name) == 1:
                    left[name] = new
            elif self._data is not None and self._is_kept_order(name, new):
                left |= self._describe(name, new)
        return dict(sorted(left.items()))

    def end(self) -> None:
        for name, number in self._numbers().items():
            if self._rise_of(name):
                self._undecided[id(self._part), name] = number
        if self._data is None:
            self._undo_shuffles()

    def undo(self) -> None:
        """Takes back the counts and the shuffles."""
        for name, number in self._numbers().items():
            if name in self.start or self._rise_of(name) == 1:
                self._part.__dict__[name] = number - self._rise_of(name)
        self._undo_shuffles()

    def _numbers(self) -> dict[str, int]:
        return {name: one for name, one in self._part.__dict__.items() if type(one) is int}

    def _undo_shuffles(self) -> None:
        for name, old in self._orders.items():
            new = self._part.__dict__.get(name)
            if _orders.is_shuffled(new, old):
                self._before[name][:] = old
                self._part.__dict__[name] = self._before[name]

    def _rise_of(self, name: str) -> int:
        """A number may start as an attribute of the class."""
        old = self._before.get(name, getattr(type(self._part), name, None))
        if type(old) is not int or (name == "epoch" and hasattr(self._part, "set_epoch")):
            return 0
        return int(self._part.__dict__[name] - old)

    def _is_order(self, value: Value) -> bool:
        return value is not self._data and _orders.may_be_an_order(value)

    def _is_kept_order(self, name: str, new: Value) -> bool:
        if not self._is_order(new) and not (type(new) is list and name in self._orders):
            return False
        return name in self.start or not _orders.is_same(new, self._orders.get(name))

    def _describe(self, name: str, order: Value) -> dict[str, _Order]:
        if (packed := _orders.packed(order)) is None:
            return {}
        return {
            name: _Order(
                order=packed,
                first_length=self._first_lengths.get(name),
                data_length=self._data_length,
            )
        }
