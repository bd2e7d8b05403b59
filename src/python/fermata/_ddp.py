"""What `DistributedDataParallel` needs for an exact resume, and what it keeps equal on all ranks."""

import gc
import weakref
from collections.abc import Iterable

from fermata import _ranks
from fermata._types import Value, imported

_settled: weakref.WeakSet[Value] = weakref.WeakSet()


def wrappers() -> list[Value]:
    """Returns all DDP wrappers, since a run is often given only the module inside."""
    if _ranks.count() == 1:
        return []
    kind = imported("torch.nn.parallel").DistributedDataParallel
    return [found for found in gc.get_objects() if issubclass(type(found), kind)]


def replicated_tensors(among: Iterable[Value]) -> list[Value]:
    """Buffers count if DDP overwrites them with the leader's."""
    return [
        tensor
        for ddp in among
        if ddp.process_group.size() == _ranks.count()
        for name, tensor in (
            *ddp.module.named_parameters(),
            *(ddp.module.named_buffers() if ddp.broadcast_buffers else ()),
        )
        if name not in ddp.parameters_to_ignore
    ]


def settle_buckets(ddp: Value) -> None:
    """Makes DDP choose its final buckets now, by a backward pass that changes nothing.

    It would otherwise choose them after each process's first pass. With three ranks or more, the
    buckets decide the order of a sum, so the first update after a resume would round differently.
    """
    import torch

    keeps_first_buckets = ddp.find_unused_parameters and not ddp.static_graph
    if ddp in _settled or keeps_first_buckets or getattr(ddp, "_has_rebuilt_buckets", True):
        return
    _settled.add(ddp)
    parameters, are_sparse = ddp._build_parameters_for_reducer()
    if ddp.static_graph or any(are_sparse) or ddp._comm_hooks:
        # These would remember the pass, or refuse it.
        ddp.reducer._push_all_rebuilt_params()
    else:
        gradients = [parameter.grad for parameter in parameters]
        for parameter in parameters:
            parameter.grad = None
        with torch.enable_grad():
            ddp.reducer.prepare_for_backward([])
            # The last parameter's gradient comes first, as in most models.
            torch.autograd.backward([parameter.sum().real for parameter in parameters])
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
    ddp._has_rebuilt_buckets = ddp.reducer._rebuild_buckets()


def sort_key(ddp: Value) -> str:
    return repr([(name, one.shape) for name, one in ddp.module.named_parameters()])
