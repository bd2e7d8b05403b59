"""Notices the steps of a run's optimizers, and saves the gradients that are waiting for one.

There are such gradients when an epoch ends in mid-accumulation, or one optimizer steps more rarely
than another.
"""

import functools
from collections.abc import Mapping

from fermata._slots import Slot, parameters_of
from fermata._types import Value


class Gradients:
    def __init__(self, slots: Mapping[str, Slot]) -> None:
        self._optimizers = {name: slot.optimizer for name, slot in slots.items() if slot.optimizer}
        # Without an optimizer of PyTorch's, each pass through a loop's body is an update.
        self.is_idle = not self._optimizers
        # Each rank has its own, which mean nothing to other ranks.
        self.accepts_saved = True
        self.slot = Slot(self._get, self._put)
        self._stepped: set[str] = set()
        self._new_steps: set[str] = set()
        self._hooks: list[Value] = []

    def watch(self) -> None:
        if not self._hooks:
            self._hooks = [
                optimizer.register_step_post_hook(functools.partial(self._note_step, name))
                for name, optimizer in self._optimizers.items()
            ]

    def unwatch(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def take_step(self) -> bool:
        """Returns whether an optimizer has stepped since the last call."""
        steps, self._new_steps = self._new_steps, set()
        return bool(steps)

    def end_body(self) -> bool:
        """Returns whether the work since the last call has made an update."""
        self._stepped = set(self._new_steps)
        return self.take_step() or self.is_idle

    def forget_steps(self) -> None:
        """Takes all gradients to be waiting, until their optimizer steps again."""
        self._stepped.clear()

    def _note_step(self, name: str, *_: Value) -> None:
        self._stepped.add(name)
        self._new_steps.add(name)

    def _get(self) -> dict[str, Value]:
        waiting = {
            name: {
                index: parameter.grad
                for index, parameter in enumerate(parameters_of(optimizer))
                if parameter.grad is not None
            }
            for name, optimizer in self._optimizers.items()
            if name not in self._stepped
        }
        return {name: gradients for name, gradients in waiting.items() if gradients}

    def _put(self, saved: dict[str, Value]) -> None:
        waiting = saved if self.accepts_saved else {}
        self._stepped = set(self._optimizers) - set(waiting)
        for name, gradients in waiting.items():
            for index, parameter in enumerate(parameters_of(self._optimizers[name])):
                parameter.grad = (
                    gradients[index].to(parameter.device) if index in gradients else None
                )
