"""Keeps what each pass over a sampler or a stream leaves for the next one."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias, TypedDict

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

    def __init__(self, saved: Mapping[str, _Record] | None = None) -> None:
        self._records = dict(saved or {})
        self._untaken = set(self._records)
        self._open: dict[str, Callable[[], Values]] = {}
        # Numbers that the last pass has changed, and that the script may yet set back.
        self.undecided: dict[tuple[int, str], int] = {}

    def saved(self) -> dict[str, _Record]:
        records = self._records | {
            owner: _Record(starts=self._records[owner]["starts"], left=left())
            for owner, left in self._open.items()
        }
        return {owner: records[owner] for owner in sorted(records) if _has_values(records[owner])}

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


def _has_values(record: _Record) -> bool:
    return bool(record["left"]) or any(record["starts"].values())
