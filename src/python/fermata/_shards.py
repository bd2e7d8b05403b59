"""Says which part of a whole tensor a rank holds, for the `DTensor`s of FSDP2."""

from collections.abc import Sequence

from fermata._types import Array, Json, Value, is_a
from fermata.errors import InputError


def is_sharded(array: Array) -> bool:
    return is_a(array, "torch.distributed.tensor", "DTensor")


def local_part(array: Array) -> Array:
    return array._local_tensor if is_sharded(array) else array


def _box(shape: Sequence[int], mesh: Value, placements: Sequence[Value]) -> Value:
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    return compute_local_shape_and_global_offset(shape, mesh, placements)


def describe(tensor: Array) -> dict[str, Json]:
    """Gives the part's `start` only if it is a plain box within the whole tensor."""
    found: dict[str, Json] = {"whole": list(tensor.shape)}
    names = [type(placement).__name__ for placement in tensor.placements]
    found["placements"] = [
        placement.dim if name == "Shard" else None if name == "Replicate" else str(placement)
        for name, placement in zip(names, tensor.placements, strict=True)
    ]
    if set(names) <= {"Shard", "Replicate"}:
        found["start"] = list(_box(tensor.shape, tensor.device_mesh, tensor.placements)[1])
    return found


def is_a_copy(tensor: Array) -> bool:
    """Whether an earlier rank holds the same part."""
    places = zip(tensor.placements, tensor.device_mesh.get_coordinate() or (), strict=False)
    return any(placement.is_replicate() and index > 0 for placement, index in places)


def allocate(key: str, description: Json, like: Array) -> Array:
    """Returns an empty `DTensor` on the mesh of `like`, which may be of another shape."""
    import torch
    from torch.distributed.tensor import Replicate, Shard, empty

    placements = like.placements
    if list(like.shape) != description["whole"]:
        if "start" not in description or len(description["placements"]) != len(placements):
            raise InputError(f"'{key}' can't be placed on this run's device mesh")
        placements = [Replicate() if d is None else Shard(d) for d in description["placements"]]
    dtype = getattr(torch, description["type"])
    return empty(
        description["whole"], dtype=dtype, device_mesh=like.device_mesh, placements=placements
    )


def overlap(wanted: Json, piece: Json) -> tuple[tuple[slice, ...], tuple[slice, ...]] | None:
    """Returns the elements that two boxes share, as indices into each, or None."""
    into, out_of = [], []
    origin = [0] * len(wanted["shape"])
    for start, size, other, other_size in zip(
        wanted.get("start", origin),
        wanted["shape"],
        piece.get("start", origin),
        piece["shape"],
        strict=True,
    ):
        first, end = max(start, other), min(start + size, other + other_size)
        if first >= end:
            return None
        into.append(slice(first - start, end - start))
        out_of.append(slice(first - other, end - other))
    return tuple(into), tuple(out_of)
