"""Gives each kind of object that a user may pass to a run the same two calls."""

import collections
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass

from fermata import _arrays, _encoding, _generators, _shards
from fermata._types import Array, Value, is_a
from fermata.errors import InputError


@dataclass
class Slot:
    """A part of a run's state."""

    get: Callable[[], Value]
    put: Callable[[Value], object]
    # What must be the same at a resume, beside the arrays' shapes. None leaves those unchecked too.
    kind: str | None = None
    # Whether saved arrays may be read straight into those that `get` returns.
    in_place: bool = False
    # Whether all ranks hold the same.
    replicated: bool = False
    optimizer: Value = None

    def parameter_of(self, key: str) -> Array:
        """Returns the parameter that an array of an optimizer's state belongs to, or None."""
        words = key.split(".")
        if self.optimizer is None or len(words) < 3 or not words[1].isdecimal():
            return None
        parameters = parameters_of(self.optimizer)
        index = int(words[1])
        return parameters[index] if words[0] == "state" and index < len(parameters) else None


def parameters_of(optimizer: Value) -> list[Array]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def slot_for(name: str, thing: Value) -> Slot:
    if is_a(thing, "torch.nn", "Module"):
        return _module_slot(thing)
    if is_a(thing, "torch.optim", "Optimizer"):
        # Accelerate and Lightning wrap the real one.
        while is_a(inner := getattr(thing, "optimizer", None), "torch.optim", "Optimizer"):
            thing = inner
        return Slot(thing.state_dict, thing.load_state_dict, type(thing).__name__, optimizer=thing)
    if is_a(thing, "torch.utils.data", "DataLoader"):
        raise InputError(f"'{name}' is a DataLoader; pass it to run.enumerate instead")
    if hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict"):
        return Slot(thing.state_dict, thing.load_state_dict, "object")
    if _arrays.is_array(thing):
        return Slot(lambda: thing, lambda saved: _assign(thing, saved), "array", in_place=True)
    if _generators.is_generator(thing):
        return Slot(lambda: thing, lambda _: None, "generator")  # Decoding sets its state.
    if isinstance(thing, MutableMapping | list | set | collections.deque):
        return Slot(lambda: thing, lambda saved: _refill(thing, saved), "values", in_place=True)
    if _encoding.is_record(thing):
        return _record_slot(thing)
    raise InputError(
        f"'{name}' is neither an option of Run nor an object that can be restored; give something "
        "with state_dict and load_state_dict, or an array, "
        f"or put the {type(thing).__name__} in a dict"
    )


def _module_slot(module: Value) -> Slot:
    # The keys are the same with and without these wrappers, so that either resumes the other.
    while True:
        if is_a(module, "torch.nn.parallel", "DistributedDataParallel") or is_a(
            module, "torch.nn", "DataParallel"
        ):
            module = module.module
        elif "_orig_mod" in module._modules:
            module = module._orig_mod
        else:
            break

    def put(saved: Value) -> None:
        saved._metadata = getattr(module.state_dict(), "_metadata", None)  # The layers' versions.
        module.load_state_dict(saved)

    return Slot(lambda: collections.OrderedDict(module.state_dict()), put, "module", in_place=True)


def _record_slot(record: Value) -> Slot:
    def put(saved: Value) -> None:
        for key, value in saved.items():
            object.__setattr__(record, key, value)

    return Slot(lambda: _encoding.attributes_of(record), put, "values", in_place=True)


def _assign(target: Array, saved: Array) -> None:
    if saved is not target:
        _arrays.assign(_shards.local_part(target), _shards.local_part(saved))


def _refill(container: Value, saved: Value) -> None:
    container.clear()
    container.extend(saved) if hasattr(container, "extend") else container.update(saved)
