"""What `DistributedDataParallel` needs for an exact resume, and what it keeps equal on ranks."""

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
    """Buffers don't count: a rank changes its own in each pass, and may validate with them."""
    return [
        parameter
        for ddp in among
        if ddp.process_group.size() == _ranks.count()
        for name, parameter in ddp.module.named_parameters()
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
    parameters = [
        parameter
        for name, parameter in ddp.module.named_parameters()
        if parameter.requires_grad and name not in ddp.parameters_to_ignore
    ]
    hooks = "_backward_hooks", "_post_accumulate_grad_hooks", "_in_backward_optimizers"
    has_hooks = any(getattr(parameter, name, None) for parameter in parameters for name in hooks)
    is_sparse = any(getattr(module, "sparse", False) is True for module in ddp.modules())
    if ddp.static_graph or ddp._comm_hooks or has_hooks or is_sparse:
        # These would remember the pass, or refuse it. Their buckets follow the parameters' order.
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
