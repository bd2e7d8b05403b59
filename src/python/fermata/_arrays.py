"""One view of NumPy's arrays and PyTorch's tensors: their type, their memory and their copies."""

import ast
import math
from collections.abc import Hashable, Sequence

from fermata import _core
from fermata._types import Array, Json, Value, imported, is_a

# An address, a size in bytes, and the index of a CUDA card or -1 for the host.
Memory = tuple[int, int, int]


def is_tensor(value: Value) -> bool:
    return is_a(value, "torch", "Tensor")


def is_array(value: Value) -> bool:
    return is_tensor(value) or is_a(value, "numpy", "ndarray")


def type_name(array: Array) -> str:
    """A NumPy type that has no plain name is given as in an npy file."""
    if is_tensor(array):
        return str(array.dtype).removeprefix("torch.")
    if (array.dtype.isbuiltin and array.dtype.kind in "biufc") or array.dtype.isbuiltin == 2:
        return str(array.dtype.name)
    return repr(imported("numpy").lib.format.dtype_to_descr(array.dtype))


def numpy_type(name: str) -> Value:
    import numpy

    if name.isidentifier():
        return numpy.dtype(name)
    return numpy.lib.format.descr_to_dtype(ast.literal_eval(name))


def describe(array: Array) -> dict[str, Json]:
    """Returns what `allocate` needs to make an array like this one."""
    found: dict[str, Json] = {"type": type_name(array), "shape": list(array.shape)}
    if is_tensor(array):
        found["device"] = str(array.device)
        # A kernel's sums, and so its bits, may depend on the order in memory.
        if not array.is_contiguous():
            found["strides"] = list(imported("torch").empty_like(array, device="meta").stride())
    elif not array.flags.c_contiguous and array.flags.f_contiguous:
        found["order"] = "F"
    return found


def allocate(description: Json, shape: Sequence[int], device: Value, packed: bool) -> Array:
    """Returns an array in the order that is described, unless it is to be `packed` by rows."""
    if "device" not in description:
        import numpy

        order = "C" if packed else description.get("order", "C")
        return numpy.empty(shape, numpy_type(description["type"]), order)
    import torch

    dtype = getattr(torch, description["type"])
    if packed or "strides" not in description or list(shape) != description["shape"]:
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.empty_strided(shape, description["strides"], dtype=dtype, device=device)


def size_of(array: Array) -> int:
    return int(math.prod(array.shape) * array.itemsize)


def is_packed(array: Array) -> bool:
    """Whether its memory is as in a file, and the component can reach it."""
    if not is_tensor(array):
        return bool(array.flags.c_contiguous)
    is_lazy = array.is_conj() or array.is_neg()
    return bool(array.is_contiguous() and not is_lazy and _is_in_reach(array))


def _is_in_reach(tensor: Array) -> bool:
    return bool(tensor.is_cpu or (tensor.is_cuda and not imported("torch").version.hip))


def packed(array: Array) -> Array:
    if is_packed(array):
        return array
    if not is_tensor(array):
        return array.copy(order="C")
    tensor = array.detach().resolve_conj().resolve_neg()
    # A copy on the card could take the memory that training needs.
    return tensor.contiguous().cpu()


def memory_of(array: Array) -> Memory:
    """The array must be packed."""
    if is_tensor(array):
        return array.data_ptr(), size_of(array), array.get_device() if array.is_cuda else -1
    return array.ctypes.data, size_of(array), -1


def identity(array: Array) -> Hashable:
    """Is equal for two views of the same elements, such as tied weights."""
    if size_of(array) == 0:
        return object()
    if is_tensor(array):
        place = array.device, array.data_ptr(), array.stride(), array.is_conj(), array.is_neg()
    else:
        place = None, array.ctypes.data, array.strides, False, False
    return place, array.dtype, tuple(array.shape)


def copy_of(array: Array) -> Array:
    return array.detach().clone() if is_tensor(array) else array.copy(order="K")


def assign(target: Array, source: Array) -> None:
    if is_tensor(target):
        target.detach().copy_(source)
    else:
        target[...] = source


def stamp(array: Array) -> Hashable:
    """Returns a value that changes when the array does.

    For a tensor, that is PyTorch's count of its changes. A change through `.data` isn't counted, so
    some of the elements are added. That spares a pass over a whole card's memory.
    """
    version = None
    if is_tensor(array):
        version = None if array.is_inference() else array._version
        array = array.detach()
        if array.numel() > 4096:
            order = sorted(range(array.dim()), key=array.stride, reverse=True)
            array = array.permute(order).reshape(-1)[:: array.numel() // 1024 | 1]
        array = array.cpu()
    array = packed(array)
    return version, _core.checksum(memory_of(array))
