"""Where a script is in its loops, and how a resume gets back there.

A resumed script runs from its top. Its loops are known by their order: those before the saved one
give nothing, and that one starts where it was.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from fermata._source import Cursor
from fermata._types import Value
from fermata.errors import InputError


@dataclass
class Place:
    """The position in one loop."""

    # How many loops have come before this one, in the same epoch or outside all epochs.
    number: int
    done: int = 0
    # Whether the loop is over for good. One that has only reached its count can be taken further.
    ended: bool = False
    passes: int = 0
    cursor: Cursor | None = None

    def end(self) -> None:
        self.ended, self.cursor = True, None


class Position:
    def __init__(self) -> None:
        # The loops that are open, outermost first, and then the last one that has ended within.
        self._places: list[Place] = []
        self._target: list[Place] = []
        self._open: list[tuple[Place, bool]] = []
        self.is_finished = False
        # How often loops with a count have gone round their data, each time an epoch to a sampler.
        self.extra_passes = 0

    @property
    def depth(self) -> int:
        return len(self._open)

    @property
    def has_arrived(self) -> bool:
        return not self._target

    def saved(self) -> list[Value]:
        return [dict(vars(place)) for place in self._places]

    def aim_at(self, saved: list[Value]) -> None:
        self._target = [Place(**place) for place in saved]

    def epoch(self) -> int:
        """Outside `epochs`, each loop over the data counts as one."""
        return self._open[-2][0].done if self.depth > 1 else self._open[-1][0].number

    def key(self) -> list[int]:
        outer = [number for place, _ in self._open[:-1] for number in (place.number, place.done)]
        return [*outer, self._open[-1][0].number]

    @contextlib.contextmanager
    def loop(self, may_nest: bool) -> Iterator[Place]:
        if self._open and not self._open[-1][1]:  # A variable keeps it open after a `break`.
            self._open.pop()[0].end()
        depth = self.depth
        place = Place(self.stretch()[1])
        if self._target and place.number < self._target[depth].number:
            place.end()
        elif self._target:
            place = self._target[depth]
            if depth == len(self._target) - 1:
                self._target = []
        self._places[depth:] = [place]
        self._open.append((place, may_nest))
        self.is_finished = False
        try:
            yield place
        except GeneratorExit:  # A `break`, or an exception, after which nothing is saved.
            place.end()
            raise
        finally:
            # The generator of a loop that was left may be closed much later.
            if self.depth > depth and self._open[depth][0] is place:
                del self._open[depth:], self._places[depth + 1 :]
        if self._target and place is self._target[depth]:
            raise InputError(f"the run was saved in epoch {place.done}, but now has fewer epochs")

    def end_body(self, place: Place, cursor: Cursor | None = None, passes: int = 0) -> None:
        if place.ended:
            raise InputError("only run.epochs can have another of the run's loops inside it")
        self.extra_passes += passes - place.passes
        place.done, place.cursor, place.passes = place.done + 1, cursor, passes

    def stretch(self) -> tuple[int, int]:
        """Names the code that comes next, by its depth and the number of loops before it."""
        depth = self.depth
        return depth, self._places[depth].number + 1 if len(self._places) > depth else 0

    def end_epoch(self, place: Place) -> bool:
        """Returns whether the epoch had a loop of the run's in it."""
        self._require_arrival()
        depth = next(index for index, (one, _) in enumerate(self._open) if one is place) + 1
        had_loop = len(self._places) > depth
        del self._open[depth:], self._places[depth:]
        place.done += 1
        return had_loop

    def finish(self) -> None:
        self._require_arrival()
        if self._open:
            self._open[0][0].end()
        del self._open[:], self._places[1:]
        self.is_finished = True

    def _require_arrival(self) -> None:
        if self._target:
            raise InputError(
                "the script's loops have changed: it has not reached the one that the run was "
                "saved in; undo the change, or use another folder"
            )
