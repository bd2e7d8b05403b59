"""Runs a job in forks of the tests' process, which spares each start the import of torch.

A job takes its folder and `tick`, which it calls wherever a signal may land. The signals are real,
and go to the job's whole process group.
"""

import atexit
import itertools
import json
import logging
import os
import pickle
import random
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

Tick = Callable[[], None]
Job = Callable[[Path, Tick], object]


@dataclass
class Ending:
    status: int
    result: object
    log: str
    ticks: int


def seed() -> None:
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)


def _be_rank(
    job: Job, folder: Path, scratch: Path, rank: int, ranks: int, signals: dict[int, int]
) -> int:
    ticks = itertools.count(1)

    def tick() -> None:
        with (scratch / f"ticks{rank}").open("a") as file:
            file.write(".")
        if rank == ranks - 1 and (number := signals.get(next(ticks))):
            os.killpg(0, number)

    os.setsid()
    atexit._clear()
    signal.alarm(100)
    # A shell's background job ignores these, and a run would leave them ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    log = os.open(scratch / "log", os.O_WRONLY | os.O_APPEND)
    for descriptor in 1, 2:
        os.dup2(log, descriptor)
    sys.stdout = sys.stderr = os.fdopen(log, "w", buffering=1)
    logging.root.handlers.clear()  # They are pytest's.
    torch.set_num_threads(1)
    seed()
    try:
        if ranks > 1:
            os.environ.update(
                RANK=str(rank),
                LOCAL_RANK=str(rank),
                WORLD_SIZE=str(ranks),
                LOCAL_WORLD_SIZE=str(ranks),
            )
            dist.init_process_group("gloo", f"file://{scratch}/ranks", rank=rank, world_size=ranks)
        (scratch / f"result{rank}").write_bytes(pickle.dumps(job(folder, tick)))
    except SystemExit as error:
        return int(error.code or 0)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def members_of(group: int) -> list[str]:
    """Returns the processes of a group that are still running."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, its_group = stat.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            continue
        found += [stat.parent.name] if int(its_group) == group and state != "Z" else []
    return found


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def start(job: Job, folder: Path, signals: dict[int, int] | None = None, ranks: int = 1) -> Ending:
    """Runs the job once. `signals` maps a tick of the last rank to the signal that it then gets."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "log").touch()
        children = []
        for rank in range(ranks):
            if (child := os.fork()) == 0:
                try:
                    os._exit(_be_rank(job, folder, scratch, rank, ranks, signals or {}))
                finally:
                    os._exit(1)
            children.append(child)
        statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        wait_until(lambda: not any(map(members_of, children)))
        log = (scratch / "log").read_text(errors="replace")
        assert len(set(statuses)) == 1 or -signal.SIGKILL in statuses, (statuses, log)
        results = [pickle.loads(file.read_bytes()) for file in sorted(scratch.glob("result*"))]
        result = results if ranks > 1 else next(iter(results), None)
        ticks = scratch / f"ticks{ranks - 1}"
        return Ending(statuses[-1], result, log, ticks.stat().st_size if ticks.exists() else 0)


def finish(job: Job, folder: Path, ranks: int = 1) -> Ending:
    ending = start(job, folder, ranks=ranks)
    assert ending.status == 0, ending.log
    return ending


def stop(job: Job, folder: Path, tick: int, ranks: int = 1) -> Ending:
    ending = start(job, folder, {tick: signal.SIGTERM}, ranks)
    assert ending.status == 143, ending.log
    return ending


def bits_of(value: object) -> object:
    """Returns a form in which equal means equal bits."""
    if isinstance(value, torch.nn.Module):
        return bits_of(value.state_dict())
    if isinstance(value, torch.Tensor):
        whole = value.full_tensor() if hasattr(value, "full_tensor") else value
        return (
            str(whole.dtype),
            tuple(whole.shape),
            whole.detach()
            .resolve_conj()
            .contiguous()
            .reshape(-1)
            .view(torch.uint8)
            .numpy()
            .tobytes(),
        )
    if isinstance(value, np.ndarray | np.generic):
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, dict):
        return {key: bits_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [bits_of(item) for item in value]
    return repr(value) if isinstance(value, float) else value


def differences(one: object, other: object, path: str = "result") -> Iterator[str]:
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key in one:
            yield from differences(one[key], other[key], f"{path}[{key!r}]")
    elif one != other:
        yield f"{path}: {str(one)[:300]} != {str(other)[:300]}"


def without_timings(entry: dict[str, object]) -> dict[str, object]:
    """Hugging Face's log has some."""
    return {name: one for name, one in entry.items() if not re.search("runtime|_per_second", name)}


def last_states(folder: Path) -> dict[str, object]:
    """Returns each rank's state.json in the newest checkpoint, which `fermata drill` compares."""
    return {
        f"{file.parents[1].relative_to(folder)}/{file.name}": json.loads(
            file.read_text(), object_hook=lambda one: without_timings(one) | {"keys": list(one)}
        )
        for file in sorted(folder.glob("**/[0-9]*[0-9]/state*.json"))
    }


def expect_same_end(ending: Ending, whole: Ending, folder: Path, log: str) -> None:
    """Compares the results, and the checkpoints in `folder`/run and `folder`/whole."""
    ends = (
        [ending.result, last_states(folder / "run")],
        [whole.result, last_states(folder / "whole")],
    )
    assert not (found := list(differences(*ends))), "\n".join([log, *found])


def expect_exact(job: Job, folder: Path, stops: int = 5, ranks: int = 1, kills: bool = True) -> str:
    """Stops and kills the job at random ticks, and compares its end with an undisturbed run's. If
    the job has `folder`/mirror as its mirror, each start gets an empty disk."""
    whole = finish(job, folder / "run", ranks)
    (folder / "run").rename(folder / "whole")
    if is_mirrored := (folder / "mirror").exists():
        shutil.rmtree(folder / "mirror")
    draw, log, stopped = random.Random(os.environ.get("FERMATA_SEED", "1")), "", 0
    for attempt in itertools.count():
        number = signal.SIGKILL if kills and attempt % 3 == 2 else signal.SIGTERM
        # Slots get longer, in case a validation needs more than one.
        tick = draw.randint(1, max(2 * whole.ticks // stops, 2) + attempt // 2)
        ending = start(
            job, folder / "run", {tick if attempt else min(tick, whole.ticks // 3): number}, ranks
        )
        log += ending.log
        if ending.status == 0:
            break
        if is_mirrored:
            shutil.rmtree(folder / "run")
        assert ending.status == (143 if number == signal.SIGTERM else -number), log
        stopped += 1
    assert stopped > 0
    expect_same_end(ending, whole, folder, log)
    if is_mirrored:
        shutil.rmtree(folder / "run")
    again = finish(job, folder / "run", ranks)
    assert (again.result, again.ticks) == (whole.result, 0), again.log
    return log
