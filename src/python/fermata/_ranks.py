"""The ranks of `torch.distributed`, and their votes."""

import atexit
import os
import time
import weakref

from fermata._types import Value, imported

# The group for votes, by the world that it belongs to.
_groups: weakref.WeakKeyDictionary[Value, Value] = weakref.WeakKeyDictionary()


def _distributed() -> Value:
    module = imported("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def rank() -> int:
    return int(module.get_rank()) if (module := _distributed()) else 0


def count() -> int:
    return int(module.get_world_size()) if (module := _distributed()) else 1


def on_this_machine() -> int:
    """Returns 0 if that is unknown."""
    given = os.environ.get("LOCAL_WORLD_SIZE", os.environ.get("SLURM_NTASKS_PER_NODE", ""))
    return int(given) if given.isdecimal() else 0


def agree(marks: list[int]) -> list[int]:
    """Returns the largest of each mark among the ranks.

    Votes go through a gloo group of their own. So they never wait for a GPU, and can't be mixed up
    with the program's collectives.
    """
    if count() == 1:
        return marks
    import torch
    import torch.distributed as dist

    if dist.group.WORLD not in _groups:
        _groups[dist.group.WORLD] = dist.new_group(backend="gloo")
        # Just after a collective, a thread of gloo needs the GIL to let go of the tensors. If
        # Python is shutting down by then, the process aborts. PyTorch has no wait for that thread.
        atexit.register(time.sleep, 0.05)
    ballot = torch.tensor(marks, dtype=torch.int64, device="cpu")
    dist.all_reduce(ballot, dist.ReduceOp.MAX, _groups[dist.group.WORLD])
    return list(ballot.tolist())
