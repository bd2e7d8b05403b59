"""Reads a checkpoint back into a run's objects, on the ranks that wrote it or on others."""

import bisect
import collections
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence

from fermata import _arrays, _capture, _core, _ranks, _shards
from fermata._capture import file_name
from fermata._encoding import Decoder, Encoded
from fermata._slots import Slot, parameters_of
from fermata._types import Array, Json, Value, imported
from fermata.errors import InputError


class SavedState:
    def __init__(self, generation: _core.Generation) -> None:
        self.generation = generation
        self.where = f"checkpoint '{generation.directory}'"
        if not generation.has("state.json"):
            raise InputError(f"{self.where} was not saved from Python; use another folder")
        self._indexes = {0: json.loads(generation.read("state.json"))}
        if (version := self._indexes[0]["version"]) != _capture.FORMAT_VERSION:
            raise InputError(f"{self.where} has version {version}, and needs a later Fermata")
        self.ranks: int = self._indexes[0]["ranks"]
        # A rank that the run has gained starts from the leader's state.
        self._rank = _ranks.rank() if _ranks.rank() < self.ranks else 0

    def objects(self, rank: int | None = None) -> dict[str, Json]:
        rank = self._rank if rank is None else rank
        if rank not in self._indexes:
            self._indexes[rank] = json.loads(self.generation.read(file_name("state", rank, "json")))
        return dict(self._indexes[rank]["objects"])

    def require_objects(self, names: Collection[str]) -> None:
        if set(names) != set(self.objects()):
            given, saved = (
                ", ".join(name for name in some if name.isidentifier()) or "nothing"
                for some in (names, self.objects())
            )
            raise InputError(
                f"{self.where} holds {saved}, but this run has {given}, or another kind of loop; "
                "undo the change, or use another folder"
            )

    def has_more_groups(self, name: str, optimizer: Value) -> bool:
        saved = self.objects()[name]["value"]
        return isinstance(saved, dict) and len(saved.get("param_groups", ())) > len(
            optimizer.param_groups
        )

    def generators(self) -> Json:
        """Returns None for a new rank, which must not draw the leader's numbers."""
        if self._rank != _ranks.rank():
            return None
        return json.loads(self.generation.read(file_name("generators", self._rank, "json")))

    def restore(
        self, slots: Mapping[str, Slot], first_signatures: Mapping[str, str] | None
    ) -> None:
        """Checks first that the objects are as before, unless `first_signatures` is None."""
        present = {name: Encoded(name, slot.get()) for name, slot in slots.items()}
        for name, first in (first_signatures or {}).items():
            if name in slots:
                self._require_same(slots[name], present[name], first)
        reader = _Reader(self, list(present.values()))
        # A model goes first, in case another object refers to its weights.
        for name, slot in sorted(slots.items(), key=lambda item: item[1].kind != "module"):
            arrays = reader.read(slot, present[name])
            try:
                slot.put(Decoder(arrays, present[name].live).decode(self.objects()[name]["value"]))
            except Exception as error:
                raise InputError(
                    f"'{name}' can't be restored from {self.where}: {error}"
                ) from error

    def _require_same(self, slot: Slot, state: Encoded, first_signature: str) -> None:
        """Arrays may come or grow during a run. So they must be as they were saved, or else as they
        were when the run began."""
        saved = self.objects()[state.name]
        change: str | None
        if slot.kind != saved["kind"]:
            change = f"was of the kind '{saved['kind']}', and is now '{slot.kind}'"
        elif slot.kind is None or saved["first_signature"] == first_signature:
            return
        elif slot.optimizer and not state.arrays:  # The run may have begun with another's state.
            return
        else:
            now = {key: _capture.describe(array) for key, array in state.arrays.items()}
            change = _first_change(
                _shapes(saved["arrays"], saved["aliases"]), _shapes(now, state.aliases)
            )
        if change:
            raise InputError(
                f"'{state.name}' has changed since {self.where}: it {change}; "
                "undo the change, or use another folder"
            )

    def pieces(self, name: str, key: str, wanted: Json) -> list[tuple[int, Json]]:
        """Returns the rank and description of each saved piece that the wanted part needs."""
        is_box = "start" in wanted or "whole" not in wanted
        found: dict[str, tuple[int, Json]] = {}
        for rank in (self._rank, *range(self.ranks)):
            piece = self.objects(rank)[name]["arrays"].get(key, {})
            if "offset" not in piece:
                continue
            if is_box and ("start" in piece or "whole" not in piece):
                if _box(piece) == _box(wanted):
                    return [(rank, piece)]
                if _shards.overlap(wanted, piece):
                    found[repr(_box(piece))] = rank, piece
            elif rank == self._rank and self.ranks == _ranks.count():
                if all(piece.get(field) == wanted.get(field) for field in ("placements", "shape")):
                    return [(rank, piece)]
        overlaps = (_shards.overlap(wanted, piece) or ((), ()) for _, piece in found.values())
        covered = sum(math.prod(s.stop - s.start for s in into) for into, _ in overlaps)
        if covered != math.prod(wanted["shape"]):
            raise InputError(
                f"'{name}.{key}' of {self.where} is split between {self.ranks} ranks in a way that "
                "can't be changed; resume with the same ranks and device mesh"
            )
        return list(found.values())


def _box(description: Json) -> tuple[list[int], list[int]]:
    return description.get("start", [0] * len(description["shape"])), description["shape"]


def _shapes(table: Mapping[str, Json], aliases: Mapping[str, str]) -> dict[str, str]:
    shapes = {key: f"{one['type']} {one.get('whole', one['shape'])}" for key, one in table.items()}
    return shapes | {alias: shapes[key] for alias, key in aliases.items()}


def _first_change(saved: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    for key in (*now, *saved):
        if key not in saved:
            return f"has gained '{key}'"
        if key not in now:
            return f"has lost '{key}'"
        if saved[key] != now[key]:
            return f"had '{key}' as {saved[key]}, and now has it as {now[key]}"
    return None


def _parameter_of(key: str, parameters: Sequence[Array]) -> Array:
    """Returns the parameter that an array of an optimizer's state belongs to, or None."""
    index = re.match(r"state\.(\d+)\.", key)
    return parameters[int(index[1])] if index and int(index[1]) < len(parameters) else None


class _Reader:
    """Finds memory for the saved arrays, and reads each file in one pass."""

    def __init__(self, saved: SavedState, present: Sequence[Encoded]) -> None:
        self._saved = saved
        arrays = [array for state in present for array in state.arrays.values()]
        self._sharded = next(filter(_shards.is_sharded, arrays), None)
        tensors = filter(_arrays.is_tensor, arrays)
        self._devices = list(dict.fromkeys(str(tensor.device) for tensor in tensors))
        self._taken: list[tuple[str, int, int]] = []

    def read(self, slot: Slot, state: Encoded) -> dict[str, Array]:
        ranges: dict[int, list[tuple[int, _arrays.Memory]]] = collections.defaultdict(list)
        copies, arrays = [], {}
        parameters = parameters_of(slot.optimizer) if slot.optimizer else []
        for key, description in self._saved.objects()[state.name]["arrays"].items():
            arrays[key] = self._target(slot, key, description, state.arrays.get(key), parameters)
            target, wanted = _shards.local_part(arrays[key]), _capture.describe(arrays[key])
            if _arrays.size_of(target) == 0:
                continue
            for rank, piece in self._saved.pieces(state.name, key, wanted):
                into = target
                if _box(piece) != _box(wanted) or not _arrays.is_packed(target):
                    into = _arrays.allocate(piece, piece["shape"], "cpu", packed=True)
                    copies.append((target, into, _shards.overlap(wanted, piece)))
                ranges[rank].append((piece["offset"], _arrays.memory_of(into)))
        for rank, wanted_ranges in ranges.items():
            name = file_name(state.name, rank, "safetensors")
            self._saved.generation.read_ranges(name, wanted_ranges)
        for target, piece, overlap in copies:
            assert overlap is not None
            _arrays.assign(target[(*overlap[0], ...)], piece[(*overlap[1], ...)])
        return arrays

    def _target(
        self, slot: Slot, key: str, description: Json, present: Array, parameters: Sequence[Array]
    ) -> Array:
        whole = description.get("whole", description["shape"])
        fits = (
            present is not None
            and _arrays.is_tensor(present) == ("device" in description)
            and (list(present.shape), _arrays.type_name(present)) == (whole, description["type"])
        )
        if fits and slot.in_place and self._take(_shards.local_part(present)):
            return present
        like = present if fits else _parameter_of(key, parameters)
        if like is None and "whole" in description:
            like = self._sharded
        if _shards.is_sharded(like) and ("whole" in description or list(like.shape) == whole):
            return _shards.allocate(key, description | {"whole": whole}, like)
        device = description.get("device")
        if device not in (None, "cpu") or (fits and device):
            device = like.device if _arrays.is_tensor(like) else self._device_for(device)
        return _arrays.allocate(description, whole, device, packed=False)

    def _device_for(self, saved: str) -> Value:
        """The card's number may have changed, and there may be no card any more."""
        cards = [device for device in self._devices if device != "cpu"]
        if cards:
            return saved if saved in cards else cards[0]
        return "cuda" if imported("torch").cuda.is_available() else "cpu"

    def _take(self, array: Array) -> bool:
        """Returns whether the array may be overwritten: arrays that share memory at the start, such
        as a model's weights and the best so far, may have parted by the time of the save."""
        if _arrays.is_tensor(array):
            space, start, strides = (
                str(array.device),
                array.data_ptr(),
                [stride * array.itemsize for stride in array.stride()],
            )
        elif array.flags.writeable:
            space, start, strides = "cpu", array.ctypes.data, list(array.strides)
        else:
            return False
        if _arrays.size_of(array) == 0:
            return True
        reaches = [(size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)]
        first = start + sum(reach for reach in reaches if reach < 0)
        end = start + sum(reach for reach in reaches if reach > 0) + array.itemsize
        index = bisect.bisect(self._taken, (space, first, end))
        neighbours = self._taken[max(index - 1, 0) : index + 1]
        if end - first < _arrays.size_of(array) or any(
            other == space and low < end and first < high for other, low, high in neighbours
        ):
            return False
        self._taken.insert(index, (space, first, end))
        return True
