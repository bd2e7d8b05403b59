"""A run's state at one moment, and the files that a rank writes for it."""

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from fermata import _arrays, _ddp, _generators, _ranks, _safetensors, _shards
from fermata._encoding import Encoded
from fermata._slots import Slot, parameters_of
from fermata._types import Array, Json, Value

FORMAT_VERSION = 1
_SMALL_BYTES = 65536


def file_name(stem: str, rank: int, extension: str) -> str:
    return f"{stem}.rank{rank}.{extension}" if rank else f"{stem}.{extension}"


def describe(array: Array) -> dict[str, Json]:
    found = _arrays.describe(_shards.local_part(array))
    return found | _shards.describe(array) if _shards.is_sharded(array) else found


def signature(state: Encoded) -> str:
    """Sums up the arrays' names, types and shapes, which don't depend on the number of ranks."""
    keys = {key: key for key in state.arrays} | state.aliases
    arrays = ((key, state.arrays[stored]) for key, stored in sorted(keys.items()))
    shapes = [(key, _arrays.type_name(array), list(array.shape)) for key, array in arrays]
    return f"{_generators.seed_from(shapes):014x}"


def stamps_of(state: Encoded) -> list[Hashable]:
    return [_arrays.stamp(_shards.local_part(array)) for array in state.arrays.values()]


class File(NamedTuple):
    name: str
    start: bytes
    arrays: Sequence[Array] = ()


class Capture:
    """Refers to the live arrays, so it holds only until they change."""

    def __init__(self, slots: Mapping[str, Slot], generators: Json) -> None:
        self._slots = slots
        self.states = {name: Encoded(name, slot.get()) for name, slot in slots.items()}
        self._generators = generators
        self._copies: dict[tuple[str, str], Array] = {}
        self._stamps: list[tuple[Array, Hashable]] = []

    def freeze(self) -> None:
        """Copies the small arrays, and notes enough of the large ones for `is_intact`."""
        for name, state in self.states.items():
            for key, whole in state.arrays.items():
                array = _shards.local_part(whole)
                if _arrays.size_of(array) <= _SMALL_BYTES:
                    self._copies[name, key] = _arrays.copy_of(array)
                else:
                    # This view keeps the values if the tensor is given other memory.
                    view = array.detach() if _arrays.is_tensor(array) else array
                    self._copies[name, key] = view
                    self._stamps.append((view, _arrays.stamp(view)))

    def is_intact(self) -> bool:
        return all(_arrays.stamp(array) == stamp for array, stamp in self._stamps)

    def files(self, first_signatures: Mapping[str, str], wrappers: Sequence[Value]) -> list[File]:
        rank = _ranks.rank()
        replicated = self._replicated(wrappers) if rank else set()
        files, objects = [], {}
        for name, state in self.states.items():
            slot = self._slots[name]
            table = {key: describe(array) for key, array in state.arrays.items()}
            own = {
                key: self._copies.get((name, key), _shards.local_part(array))
                for key, array in state.arrays.items()
                if not (rank and _is_written_elsewhere(array, slot, replicated))
            }
            if own:
                aliases = {alias: key for alias, key in state.aliases.items() if key in own}
                layout = _safetensors.lay_out(own, aliases)
                files.append(
                    File(file_name(name, rank, "safetensors"), layout.header, layout.arrays)
                )
                for key, offset in layout.offsets.items():
                    table[key]["offset"] = offset
            objects[name] = {
                "kind": slot.kind,
                "first_signature": first_signatures.get(name),
                "value": state.tree,
                "arrays": table,
                "aliases": state.aliases,
            }
        index = {"version": FORMAT_VERSION, "ranks": _ranks.count(), "objects": objects}
        # Generators that nobody has seeded differ between equal runs, so they have their own file.
        for stem, content in ("state", index), ("generators", self._generators):
            text = json.dumps(content, allow_nan=False) + "\n"
            files.append(File(file_name(stem, rank, "json"), text.encode()))
        return files

    def _replicated(self, wrappers: Sequence[Value]) -> set[Hashable]:
        found = {_arrays.identity(tensor) for tensor in _ddp.replicated_tensors(wrappers)}
        for optimizer in (slot.optimizer for slot in self._slots.values() if slot.optimizer):
            for parameter in parameters_of(optimizer):
                if not _shards.is_sharded(parameter) and _arrays.identity(parameter) in found:
                    values = optimizer.state.get(parameter, {}).values()
                    found.update(_arrays.identity(one) for one in values if _is_dense(one))
        return found


def _is_dense(value: Value) -> bool:
    return _arrays.is_tensor(value) and not value.is_sparse


def _is_written_elsewhere(array: Array, slot: Slot, replicated: set[Hashable]) -> bool:
    if _shards.is_sharded(array):
        return _shards.is_a_copy(array)
    return slot.replicated or _arrays.identity(array) in replicated
