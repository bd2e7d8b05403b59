"""What all sources of batches share: a pass over the data that can start at any batch."""

import contextlib
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias, TypedDict

from fermata import _generators
from fermata._carryover import Carryover, PassKey
from fermata._types import Json, Value
from fermata.errors import InputError


class Cursor(TypedDict):
    """A position within a pass. It is saved, and never changed."""

    done: int
    # The pass's number of batches, if that is known.
    length: int | None
    # What the data was like when the pass began, and the seeds that the pass has drawn.
    data: dict[str, Json]
    seeds: dict[str, int]
    # Whatever else the kind of source needs.
    detail: Value


@dataclass
class Pass:
    epoch: int
    key: PassKey
    start: Cursor | None
    carryover: Carryover
    # Whether a wait should now raise `Interrupted`.
    should_leave: Callable[[], bool]
    # The generators that are part of the run's state.
    generators: Mapping[str, Value] = field(default_factory=dict)
    # The same for all epochs of one loop over epochs, and None outside such a loop.
    series: str | None = None
    # The position that the training has reached, while the batch after it is being held.
    reached: Cursor | None = None

    def seeds_for(self, own: Mapping[str, Value]) -> dict[str, int]:
        """Draws a seed from the state of each generator: the global ones, the run's and `own`.

        So two generators agree if they did before, as on two ranks, and differ if they did. A pass
        is repeatable if the generators that it uses were seeded, whatever the others.
        """
        if self.start:
            return self.start["seeds"]
        generators = {**_generators.on_the_host(), **self.generators, **own}
        return {
            name: _generators.seed_from(_generators.state_of(one), self.key)
            for name, one in generators.items()
        }

    def require_same_data(self, data: Mapping[str, Json], *names: str) -> None:
        for name in names or data:
            if self.start and (before := self.start["data"].get(name)) != data[name]:
                raise InputError(
                    f"the data has changed in mid-epoch: its {name} was {before}, and is now "
                    f"{data[name]}; undo the change, or use another folder"
                )


Batches: TypeAlias = Generator[tuple[Value, Cursor], None, None]


def looking_ahead(
    batches: Batches, this_pass: Pass, is_wanted: Callable[[Cursor], bool]
) -> Batches:
    """Asks for the next batch before it gives one for which that `is_wanted`. So data whose last
    batch ends a loop still finds its end, where it may prepare for the next pass."""
    with contextlib.closing(batches):
        held = next(batches, None)
        while held:
            looks, this_pass.reached = is_wanted(held[1]), None
            ahead = next(batches, None) if looks else None
            this_pass.reached = held[1] if ahead else None
            yield held
            held = ahead if looks else next(batches, None)


class Source(Protocol):
    def read(self, this_pass: Pass) -> Batches:
        """Yields each batch, with the position after it."""

    def close(self) -> None:
        """Ends any workers."""
