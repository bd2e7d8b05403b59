"""Saves the plain attributes that a module gathers, which Lightning's checkpoints leave out.

The usual one is a list of outputs for `on_train_epoch_end`, which must not find it empty.
"""

import contextlib

from fermata._encoding import Encoded
from fermata._slots import Slot
from fermata._types import Value
from fermata.errors import InputError


class Attributes:
    """It takes the lists and dicts that were empty at the start, and numbers that have changed."""

    def __init__(self, module: Value) -> None:
        self._module = module
        self._at_start = {
            name: value if isinstance(value, int | float) else None
            for name, value in vars(module).items()
            if name[0] != "_" and name != "training"
            if isinstance(value, int | float) or (type(value) in (list, dict) and not value)
        }
        self.slot = Slot(self._get, module.__dict__.update)

    def _get(self) -> dict[str, Value]:
        state = {}
        for name, first in self._at_start.items():
            value = vars(self._module).get(name, first)
            if first is None or value is not first:
                with contextlib.suppress(InputError):  # It isn't data.
                    Encoded(name, value)
                    state[name] = value
        return state
