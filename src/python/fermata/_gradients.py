"""Notices the steps of a run's optimizers, and saves the gradients that may still be needed.

There are such gradients when an epoch ends in mid-accumulation, and between the steps of several
optimizers. Only the one that has stepped last is known to be done with its own.
"""

import functools
from collections.abc import Mapping

from fermata._slots import Slot, inner_optimizers, parameters_of
from fermata._types import Value


class Gradients:
    def __init__(self, optimizers: Mapping[str, Value]) -> None:
        # One that another has inside it has the same parameters, and stands for that one.
        inside = [
            id(inner) for one in optimizers.values() for inner in inner_optimizers(one).values()
        ]
        self._optimizers = {name: one for name, one in optimizers.items() if id(one) not in inside}
        # Without an optimizer of PyTorch's, each pass through a loop's body is an update.
        self.is_idle = not optimizers
        # Each rank has its own, which mean nothing to other ranks.
        self.accepts_saved = True
        self.slot = Slot(self._get, self._put)
        self._done: set[str] = set()
        self._has_new_step = False
        self._hooks: list[Value] = []

    def watch(self) -> None:
        if not self._hooks:
            self._hooks = [
                one.register_step_post_hook(functools.partial(self._note_step, name))
                for name, optimizer in self._optimizers.items()
                for one in (optimizer, *inner_optimizers(optimizer).values())
                if hasattr(one, "_optimizer_step_post_hooks")  # A wrapper may skip its base's init.
            ]

    def unwatch(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def take_step(self) -> bool:
        """Returns whether an optimizer has stepped since the last call."""
        has_new_step, self._has_new_step = self._has_new_step, False
        return has_new_step

    def end_body(self) -> bool:
        """Returns whether the work since the last call has made an update."""
        if not self._has_new_step:
            self.forget_steps()
        return self.take_step() or self.is_idle

    def forget_steps(self) -> None:
        """Takes all gradients to be needed, until their optimizer steps again."""
        self._done = set()

    def _note_step(self, name: str, *_: Value) -> None:
        self._done = {name}
        self._has_new_step = True

    def _get(self) -> dict[str, Value]:
        needed = {
            name: {
                index: parameter.grad
                for index, parameter in enumerate(parameters_of(optimizer))
                if parameter.grad is not None
            }
            for name, optimizer in self._optimizers.items()
            if name not in self._done
        }
        return {name: gradients for name, gradients in needed.items() if gradients}

    def _put(self, saved: dict[str, Value]) -> None:
        needed = saved if self.accepts_saved else {}
        self._done = set(self._optimizers) - set(needed)
        for name, gradients in needed.items():
            for index, parameter in enumerate(parameters_of(self._optimizers[name])):
                gradient = gradients.get(index)
                parameter.grad = None if gradient is None else gradient.to(parameter.device)
