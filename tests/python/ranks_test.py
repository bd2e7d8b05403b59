"""DDP and FSDP2 stop together, resume exactly, and go on with other ranks."""

import json
import random

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed as dist
from children import bits_of, expect_exact, finish, start, stop
from small_task import Data, loss_of, network, update
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

import fermata


def wrapped(kind):
    net = network(1000)
    if not dist.is_initialized():
        return net
    torch.manual_seed(100 + dist.get_rank())
    if kind == "fsdp":
        return fully_shard(
            net, mesh=dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
        )
    return DistributedDataParallel(
        net, static_graph=kind == "static graph", gradient_as_bucket_view=kind == "views"
    )


def loader_of(samples):
    data = Data(samples)
    alone = {} if dist.is_initialized() else {"num_replicas": 1, "rank": 0}
    return DataLoader(data, 4, sampler=DistributedSampler(data, **alone))


@pytest.mark.parametrize("kind", ["ddp", "static graph", "views", "fsdp"])
def test_a_signal_to_one_of_three_ranks_stops_all_and_they_resume_exactly(tmp_path, kind):
    def job(folder, tick):
        model, scores = wrapped(kind), []
        optimizer = torch.optim.AdamW(model.parameters())
        inside = getattr(model, "module", model)
        run = fermata.Run(folder, save_every=3, model=inside, optimizer=optimizer, scores=scores)
        for _ in run.epochs(2):
            for _, batch in run.enumerate(loader_of(72)):
                update(model, optimizer, batch, tick)
            for _ in run.interruptible(range(2 * dist.get_rank())):
                tick()
                scores.append(torch.rand(()).item())
        return bits_of([model, scores, run.updates])

    expect_exact(job, tmp_path, stops=4, ranks=3)
    newest = max(tmp_path.glob("run/0*"))
    shards = [safetensors.torch.load_file(file) for file in sorted(newest.glob("model.r*"))]
    if kind == "fsdp":
        assert [len(shard["0.weight"]) for shard in shards] == [334, 332]
    else:
        buffers = {"1.running_mean", "1.running_var", "1.num_batches_tracked"}
        assert [set(shard) for shard in shards] == [buffers, buffers]
        assert [file.name for file in newest.glob("optimizer*")] == ["optimizer.safetensors"]


@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_a_run_goes_on_with_other_ranks_and_sees_each_sample_once(tmp_path, kind):
    def job(folder, tick):
        model = wrapped(kind)
        optimizer = torch.optim.AdamW(model.parameters())
        run = fermata.Run(folder / "run", model=model, optimizer=optimizer)
        rank = dist.get_rank() if dist.is_initialized() else 0

        def note(name):
            state = bits_of([list(model.parameters()), optimizer.state_dict()["state"]])
            if rank == 0:
                (folder / name).write_text(repr(state))

        note("loaded")
        for _, batch in run.enumerate(loader_of(96)):
            with (folder / "seen").open("a") as seen:
                seen.write(json.dumps(batch["index"].tolist()) + "\n")
            update(model, optimizer, batch, tick)
            note("trained")

    trained = None
    for ranks in 3, 2, 1, 3:
        stop(job, tmp_path, 2, ranks)
        assert trained in (None, (tmp_path / "loaded").read_text())
        trained = (tmp_path / "trained").read_text()
    finish(job, tmp_path, ranks=2)
    seen = [json.loads(line) for line in (tmp_path / "seen").read_text().splitlines()]
    assert sorted(index for batch in seen for index in batch) == list(range(96))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_streams_generators_differ_between_ranks_if_the_script_has_made_them(tmp_path, workers):
    class Draws(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield [random.random(), np.random.random()]

    def seed_by_rank(_=None):
        random.seed(dist.get_rank())

    def job(folder, tick):
        seed_by_rank()
        loader = DataLoader(Draws(), None, num_workers=workers, worker_init_fn=seed_by_rank)
        return [batch for _, batch in fermata.Run(folder).enumerate(loader)]

    ((one,), (other,)) = finish(job, tmp_path, ranks=2).result
    assert (one[0] == other[0], one[1] == other[1]) == (False, True)


def test_other_ranks_are_refused_in_mid_epoch_for_a_sampler_that_cannot_be_divided(tmp_path):
    def job(folder, tick):
        for _ in fermata.Run(folder).enumerate(DataLoader(Data(), 4, shuffle=True)):
            tick()

    stop(job, tmp_path, 3, ranks=2)
    ending = start(job, tmp_path)
    assert (ending.status, "its number of ranks was 2, and is now 1" in ending.log) == (2, True)


def test_damage_to_one_shard_takes_all_ranks_back_and_one_failed_save_fails_all(tmp_path):
    def job(folder, tick, unsavable=False):
        model, values = wrapped("fsdp"), {}
        optimizer = torch.optim.SGD(model.parameters())
        run = fermata.Run(folder, model=model, optimizer=optimizer, values=values)
        for _, batch in run.enumerate(loader_of(80)):
            loss_of(model, batch).backward()
            optimizer.step()
            tick()
            values["value"] = object() if unsavable and dist.get_rank() else None

    stop(job, tmp_path, 2, ranks=2)
    stop(job, tmp_path, 2, ranks=2)
    (tmp_path / "00000002/model.rank1.safetensors").write_bytes(b"")
    assert start(lambda *given: job(*given, unsavable=True), tmp_path, ranks=2).status == 74
    assert finish(job, tmp_path, ranks=2).ticks == 8
