"""Gives each kind of object that a user may pass to a run the same two calls."""

import collections
from collections.abc import Callable, Mapping, MutableMapping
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
    module: Value = None
    optimizer: Value = None


def parameters_of(optimizer: Value) -> list[Array]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def inner_optimizers(thing: Value) -> dict[str, Value]:
    """Returns those that a wrapper such as SAM, or a scheduler, has among its attributes."""
    attributes = getattr(thing, "__dict__", {})
    return {name: one for name, one in attributes.items() if is_a(one, "torch.optim", "Optimizer")}


def slots_for(state: Mapping[str, Value]) -> dict[str, Slot]:
    """Adds each inner optimizer that isn't named, before its owner, whose state may lack it."""
    given = {name: slot_for(name, thing) for name, thing in state.items()}
    known = [slot.optimizer for slot in given.values()]
    slots = {}
    for name, slot in given.items():
        for attribute, inner in inner_optimizers(slot.optimizer or state[name]).items():
            its_slot = slot_for(attribute, inner)
            if not any(its_slot.optimizer is one for one in known):
                known.append(its_slot.optimizer)
                slots[f"{name}-{attribute}"] = its_slot
        slots[name] = slot
    return slots


def slot_for(name: str, thing: Value) -> Slot:
    if is_a(thing, "torch.nn", "Module"):
        return _module_slot(thing)
    if is_a(thing, "torch.optim", "Optimizer"):
        while type(thing).__module__.startswith("accelerate.") or hasattr(thing, "_strategy"):
            thing = thing.optimizer  # The wrappers of Accelerate and Lightning have no state.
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
        return Slot(
            lambda: thing, lambda saved: _refill(thing, saved, set()), "values", in_place=True
        )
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

    return Slot(
        lambda: collections.OrderedDict(module.state_dict()),
        put,
        "module",
        in_place=True,
        module=module,
    )


def _record_slot(record: Value) -> Slot:
    def put(saved: Value) -> None:
        for key, value in _refill(_encoding.attributes_of(record), saved, set()).items():
            object.__setattr__(record, key, value)

    return Slot(lambda: _encoding.attributes_of(record), put, "values", in_place=True)


def _assign(target: Array, saved: Array) -> None:
    if saved is not target:
        _arrays.assign(_shards.local_part(target), _shards.local_part(saved))


def _refill(container: Value, saved: Value, filled: set[int]) -> Value:
    """The containers within it stay the same objects too, since the script may hold them."""
    filled.add(id(container))
    is_mapping = isinstance(container, MutableMapping)
    if is_mapping or isinstance(container, list):
        present = container.items() if is_mapping else enumerate(container)
        for key, inner in present:
            is_saved = key in saved if is_mapping else key < len(saved)
            is_container = type(inner) in (
                dict,
                list,
                set,
                collections.deque,
                collections.defaultdict,
            )
            if (
                is_container
                and is_saved
                and type(saved[key]) is type(inner)
                and id(inner) not in filled
            ):
                saved[key] = _refill(inner, saved[key], filled)
    container.clear()
    container.extend(saved) if hasattr(container, "extend") else container.update(saved)
    return container
