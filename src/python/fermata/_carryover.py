"""Keeps what each pass over a sampler or a stream leaves for the next one."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias, TypedDict

from fermata._lasting import Lasting
from fermata._types import Value

Values: TypeAlias = dict[str, Value]
# Tells a pass from all others of the run. Its last part counts the passes of one loop.
PassKey: TypeAlias = tuple[Value, ...]


class _Record(TypedDict):
    # What the last pass began with, under its key. A loop that goes round may read into its next
    # pass before a save, so the pass before is here too.
    starts: dict[str, Values]
    left: Values


class Carryover:
    """A save can't know whether its pass will go on, so it holds the values for both cases: those
    that the pass began with, and those that it would leave if it ended now."""

    def __init__(self, saved: Value = None) -> None:
        self.load(saved)
        self._open: dict[str, Callable[[], Values]] = {}
        self.lasting: Lasting | None = None
        # Numbers that the last pass has changed, and that the script may yet set back.
        self.undecided: dict[tuple[int, str], int] = {}

    def load(self, saved: Value) -> None:
        self._records: dict[str, _Record] = dict(saved["owners"]) if saved else {}
        self._first_lengths: dict[str, Value] = dict(saved["lengths"]) if saved else {}
        self._untaken = set(self._records)

    def saved(self) -> Value:
        """Returns None if no pass leaves anything."""
        records = self._records | {
            owner: _Record(starts=self._records[owner]["starts"], left=left())
            for owner, left in self._open.items()
        }
        owners = {name: records[name] for name in sorted(records) if _has_values(records[name])}
        return {"owners": owners, "lengths": dict(self._first_lengths)} if owners else None

    def first_length(self, series: str | None, length: Value) -> Value:
        """Data is known by the length that it had in the first epoch of a series."""
        return length if series is None else self._first_lengths.setdefault(series, length)

    def untaken_classes(self) -> set[str]:
        return {owner.split()[0] for owner in self._untaken}

    def lasting_before(self, key: PassKey) -> Lasting | None:
        """What the script builds or sets for a new pass replaces what the last one has left."""
        has_begun = any(repr(key) in record["starts"] for record in self._records.values())
        return None if has_begun else self.lasting

    def take(self, owner: str, key: PassKey) -> Values | None:
        """Returns what this pass begins with, if an earlier process has left it."""
        if owner not in self._untaken:
            return None
        record = self._records[owner]
        return copy.deepcopy(record["starts"].get(repr(key), record["left"]))

    def start_of(self, owner: str, key: PassKey) -> Values:
        """Returns what this pass begins with, whichever process has left it."""
        if (taken := self.take(owner, key)) is not None:
            return taken
        return self._records[owner]["left"] if owner in self._records else {}

    @contextlib.contextmanager
    def during_pass(
        self, owner: str, key: PassKey, start: Values, left: Callable[[], Values]
    ) -> Iterator[None]:
        """Each save calls `left`, as does the end of the pass."""
        starts = {}
        if key[-1]:
            previous = repr((*key[:-1], key[-1] - 1))
            known = self._records[owner]["starts"] if owner in self._records else {}
            starts[previous] = known.get(previous, {})
        starts[repr(key)] = start
        self._untaken.discard(owner)
        self._records[owner], self._open[owner] = _Record(starts=starts, left=start), left
        try:
            yield
        finally:
            self._open.pop(owner, None)
            self._records[owner] = _Record(starts=starts, left=copy.deepcopy(left()))


class Carryovers:
    """One for each of a run's loaders, by a number that tells apart those which look alike."""

    def __init__(self, saved: Mapping[str, Value] | None = None) -> None:
        self._all = {int(number): Carryover(one) for number, one in (saved or {}).items()}
        self._epochs_begun = 0

    def __getitem__(self, number: int) -> Carryover:
        return self._all.setdefault(number, Carryover())

    def saved(self) -> dict[str, Value]:
        saved = {str(number): one.saved() for number, one in sorted(self._all.items())}
        return {number: records for number, records in saved.items() if records}

    def begin_epoch(self) -> None:
        """Call it before the script's own code. A resumed epoch may have no pass left, so the one
        after it counts too."""
        self._epochs_begun += 1
        classes = {name for one in self._all.values() for name in one.untaken_classes()}
        if not classes or self._epochs_begun <= 2:
            lasting = Lasting(classes) if classes else None
            for one in self._all.values():
                one.lasting = lasting


def _has_values(record: _Record) -> bool:
    return bool(record["left"]) or any(record["starts"].values())
