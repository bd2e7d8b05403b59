"""The states of the random generators: at a save, and at earlier places in the program.

A resume runs some code a second time, such as the top of an epoch. That code must draw what it drew
the first time, since it may choose the epoch's order, or split the data.
"""

from collections.abc import Mapping

from fermata import _generators
from fermata._encoding import Decoder, Encoded
from fermata._types import Json, Value


class Draws:
    def __init__(self, generators: Mapping[str, Value]) -> None:
        """`generators` are the run's own, beside the global ones."""
        self._generators = {f"run {name}": one for name, one in generators.items()}
        self._at_save: Json = None
        self.earlier: dict[str, Json] = {}

    def to_json(self) -> Json:
        return {"now": self._states({}), "earlier": dict(sorted(self.earlier.items()))}

    def load(self, saved: Json) -> None:
        self._at_save, self.earlier = (saved["now"], saved["earlier"]) if saved else (None, {})

    def record(self, place: str) -> None:
        self.earlier[place] = self._states(self._generators)

    def repeat(self, place: str) -> None:
        self._set(self.earlier.get(place))

    def go_on_from_save(self) -> None:
        self._set(self._at_save)

    @staticmethod
    def _states(others: Mapping[str, Value]) -> Json:
        return Encoded("generators", _generators.all_states(others)).tree

    def _set(self, tree: Json) -> None:
        if tree:
            _generators.set_all_states(Decoder({}, {}).decode(tree), self._generators)
