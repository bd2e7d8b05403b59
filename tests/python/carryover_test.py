"""What one pass over the data leaves for the next survives a stop at the edges of an epoch, in a
loop of one's own and under both trainers."""

import gc
import itertools
import os
import random
import shutil
import signal
import time

import lightning
import numpy as np
import pytest
import torch
import transformers
from children import expect_same_end, finish, start, stop
from torch.utils.data import DataLoader, IterableDataset
from tqdm import tqdm

import fermata.lightning
import fermata.transformers

LENGTH, EPOCHS = 4, 3
THOROUGH = "FERMATA_THOROUGH" in os.environ


class Habits:
    """Keeps one thing of each kind between its passes, and shows them all in every item."""

    begun = 0

    def __init__(self):
        self.order, self.ended, self.helper = list(range(LENGTH)), 0, None
        self.by_epoch = random.Random(0)

    def __len__(self):
        return LENGTH

    def set_epoch(self, epoch):
        self.by_epoch.seed(epoch)

    def __iter__(self):
        if self.helper is None:
            self.helper, self.made_with_it = {"draw": np.random.default_rng(1)}, 1.0
        self.begun += 1
        self.remade = torch.Generator().manual_seed(self.begun)
        random.shuffle(self.order)
        for index in self.order:
            draws = self.helper["draw"].random(), self.by_epoch.random()
            yield (self.begun, self.ended, index, *draws, self.made_with_it)
        self.ended += 1


class Sampler(Habits):
    made = None

    def __iter__(self):
        self.made = self.made or list(range(LENGTH))
        random.shuffle(self.made)
        return ((*item, self.made[item[2]]) for item in super().__iter__())


class Stream(Habits, IterableDataset):
    pass


class StreamWithoutLength(IterableDataset):
    """A trainer finds its end before the last step."""

    passes = 0

    def __iter__(self):
        self.passes += 1
        return ((self.passes, index) for index in range(LENGTH - 1))


class StatefulStream(IterableDataset):
    def __init__(self):
        self.position, self.ended = 0, 0

    def __len__(self):
        return LENGTH

    def __iter__(self):
        while self.position < LENGTH:
            self.position += 1
            yield 0, self.ended, self.position
        self.position, self.ended = 0, self.ended + 1

    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, saved):
        vars(self).update(saved)


class Noisy:
    """A data set that makes its generator when it is first used."""

    draw = None

    def __len__(self):
        return LENGTH

    def __getitem__(self, item):
        self.draw = self.draw or random.Random(3)
        return {"item": (*item, self.draw.random())}


def collate(samples):
    items = [one.pop("item") if isinstance(one, dict) else one for one in samples]
    return {"x": torch.tensor(items, dtype=torch.float64)}


class NoisyCollator:
    draw = None

    def __call__(self, samples):
        self.draw = self.draw or torch.Generator().manual_seed(1)
        return {"x": torch.cat([collate(samples)["x"], torch.rand(1, 1, generator=self.draw)], 1)}


def loader_of(data, workers):
    given = {"sampler": Sampler()} if data is Noisy else {}
    return DataLoader(
        data(),
        collate_fn=NoisyCollator(),
        num_workers=workers,
        persistent_workers=workers > 0,
        **given,
    )


class Recorder(torch.nn.Module):
    def __init__(self, tick):
        super().__init__()
        self.tick, self.weight, self.seen = tick, torch.nn.Parameter(torch.ones(())), []

    def get_extra_state(self):
        return self.seen

    def set_extra_state(self, saved):
        self.seen = saved

    def forward(self, x):
        self.tick()
        self.seen += x.tolist()
        return {"loss": self.weight * 1}


def own_loop(folder, model, loader, count=None):
    run = fermata.Run(folder, model=model)
    run.every(1, lambda: list(run.interruptible([1])))  # So a stop saves after a last batch too.
    for _ in run.epochs(EPOCHS):
        for _, batch in run.enumerate(loader, count):
            model(**batch)


def under_hugging_face(folder, model, loader):
    class Trainer(fermata.transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(loader)

    arguments = transformers.TrainingArguments(
        str(folder),
        max_steps=EPOCHS * 2,
        gradient_accumulation_steps=2,
        save_strategy="no",
        use_cpu=True,
        report_to="none",
    )
    Trainer(model, arguments).train()


def under_lightning(folder, model, loader, **options):
    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return self.inner(**batch)["loss"]

        def validation_step(self, batch):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    module = Module()
    module.inner = model
    fermata.lightning.Trainer(
        default_root_dir=folder,
        max_epochs=EPOCHS,
        accelerator="cpu",
        barebones=True,
        **options,
    ).fit(module, loader, DataLoader([0]))


LOOPS = {
    "own loop": own_loop,
    "count": lambda *given: own_loop(*given, count=LENGTH),
    "longer count": lambda *given: own_loop(*given, count=LENGTH + 1),
    "Hugging Face": under_hugging_face,
    "Lightning": under_lightning,
    "Lightning with a limit": lambda *given: under_lightning(*given, limit_train_batches=2),
}


def job_with(loop, data, workers=0):
    def job(folder, tick):
        model = Recorder(tick)
        LOOPS[loop](folder, model, loader_of(data, workers))
        return model.seen

    return job


CASES = list(
    itertools.product(LOOPS, [Noisy, Stream, StreamWithoutLength, StatefulStream], [0, 1, 2])
)


@pytest.mark.parametrize(("loop", "data", "workers"), CASES)
def test_a_stop_at_the_edge_of_an_epoch_changes_nothing(tmp_path, loop, data, workers):
    job = job_with(loop, data, workers)
    whole = finish(job, tmp_path / "whole")
    epoch = whole.ticks // EPOCHS
    for tick in range(1, whole.ticks + 1) if THOROUGH else (epoch, 2 * epoch - 1):
        stopped = start(job, tmp_path / "run", {tick: signal.SIGTERM})
        expect_same_end(finish(job, tmp_path / "run"), whole, tmp_path, stopped.log)
        shutil.rmtree(tmp_path / "run")


@pytest.mark.parametrize("data", [Noisy, Stream, StatefulStream])
@pytest.mark.parametrize(("loop", "workers"), [("Hugging Face", 0), ("Lightning", 1)])
def test_the_code_after_a_last_yield_runs_as_it_would_without_fermata(
    tmp_path, loop, workers, data
):
    seen = finish(job_with(loop, data, workers), tmp_path).result
    assert [item[1] for item in seen] == [epoch for epoch in range(EPOCHS) for _ in range(LENGTH)]


def test_a_generator_that_is_made_late_gives_new_numbers_in_each_epoch(tmp_path):
    seen = finish(job_with("own loop", Noisy, workers=1), tmp_path).result
    for column in 3, -2, -1:  # The sampler's, the data set's and the collator's.
        assert len({item[column] for item in seen}) == EPOCHS * LENGTH


@pytest.mark.parametrize(
    ("loop", "batch"),
    [*itertools.product(["own loop", "Hugging Face", "Lightning"], [0, 2]), ("longer count", 0)],
)
def test_a_stop_in_the_wait_for_a_worker_changes_nothing(tmp_path, loop, batch):
    class Stalling(Noisy):
        def __getitem__(self, item):
            self.loaded = getattr(self, "loaded", 0) + (item[0] == 2)
            if self.loaded == batch + 1 and (tmp_path / "stall").exists():
                (tmp_path / "stall").unlink()
                time.sleep(0.2)  # The training has then most likely come to wait.
                os.kill(os.getppid(), signal.SIGTERM)
                time.sleep(1000)
            return super().__getitem__(item)

    def job(folder, tick):
        model = Recorder(tick)
        loader = DataLoader(Stalling(), sampler=Sampler(), num_workers=1, collate_fn=collate)
        LOOPS[loop](folder, model, loader)
        return model.seen

    whole = finish(job, tmp_path / "whole")
    (tmp_path / "stall").touch()
    stopped = stop(job, tmp_path / "run", tick=0)
    expect_same_end(finish(job, tmp_path / "run"), whole, tmp_path, stopped.log)


class Shuffling:
    def __init__(self, seed=0):
        self.seed, self.order, self.draw = seed, list(range(LENGTH)), None

    def __iter__(self):
        self.draw = self.draw or random.Random(self.seed)
        self.draw.shuffle(self.order)
        return iter(self.order)


class WithPosition:
    """Its position would stay where a resume's first draws have put it."""

    def __init__(self):
        self.position = self.step = 0
        self.draw = None

    def __iter__(self):
        if self.draw is None:
            self.draw, self.step = random.Random(1), 2
        while self.position < 3 * self.step:
            self.position += self.step
            yield self.position + self.draw.randrange(50)
        self.position = 0


class Pool:
    """Each pass takes half of it. Its length varies, and can't be asked before `set_epoch`."""

    def __init__(self):
        self.pool = []

    def set_epoch(self, epoch):
        self.pool = self.pool or random.Random(epoch).sample(range(50), 5)
        self.length = min(3, len(self.pool))

    def __len__(self):
        return self.length

    def __iter__(self):
        return iter([self.pool.pop() for _ in range(self.length)])


class Buckets:
    """Every pass empties its buckets and makes its generator anew, so it hands nothing on."""

    def __init__(self):
        self.buckets = [[], []]

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.draw = random.Random(self.epoch)
        for index in self.draw.sample(range(8), 8):
            self.buckets[index % 2].append(index)
            if len(self.buckets[index % 2]) == 2:
                batch, self.buckets[index % 2] = self.buckets[index % 2], []
                yield batch


class Balanced:
    def __init__(self):
        self.classes = {"even": [0, 2, 4], "odd": [1, 3, 5]}

    def __iter__(self):
        for indices in self.classes.values():
            random.shuffle(indices)
        return map(list, zip(*self.classes.values(), strict=True))


class OwnIterator:
    def __init__(self):
        self.passes = 0

    def __iter__(self):
        self.passes, self.left = self.passes + 1, [1, 2, 3]
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        return np.array([10 * self.passes + self.left.pop()] * 2)


class CountingAtItsEnd(IterableDataset):
    def __init__(self):
        self.passes = 0

    def __iter__(self):
        yield from [10 * self.passes] * 2
        self.passes += 1


class AskedItsLength:
    order = None

    def __len__(self):
        self.order = self.order or list(range(LENGTH))
        return LENGTH

    def __iter__(self):
        random.shuffle(self.order)
        return iter(self.order)


class Endless(IterableDataset):
    def __init__(self, count=0):
        self.count = count

    def __len__(self):
        return LENGTH

    def __iter__(self):
        while True:
            self.count += 1
            yield (self.count,)

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, saved):
        self.count = saved["count"]


def sampled_by(sampler, length=99):
    return DataLoader(range(length), sampler=sampler)


def batched_by(sampler):
    return DataLoader(range(99), batch_sampler=sampler)


def over_growing_data():
    sampler = Shuffling()
    return lambda epoch: [sampled_by(sampler, 10 + epoch)]


def with_a_progress_bar():
    loader = sampled_by(AskedItsLength())
    return lambda epoch: [tqdm(loader)]


def frozen():
    loaders = always(sampled_by(Shuffling()))
    gc.freeze()
    return loaders


def always(*loaders):
    return lambda epoch: loaders


def setting_the_order():
    sampler = Shuffling()

    def loaders(epoch):
        sampler.order = [10 * epoch + index for index in range(LENGTH)]
        return [sampled_by(sampler)]

    return loaders


# Each gives a function that returns an epoch's loaders.
SCRIPTS = {
    "a new sampler for each epoch": lambda: lambda epoch: [sampled_by(Shuffling(epoch))],
    "an order that the script sets": setting_the_order,
    "a position": lambda: always(sampled_by(WithPosition())),
    "a pool": lambda: always(sampled_by(Pool())),
    "buckets": lambda: always(batched_by(Buckets())),
    "a list for each class": lambda: always(batched_by(Balanced())),
    "its own iterator": lambda: always(batched_by(OwnIterator()), OwnIterator()),
    "two samplers of one class": lambda: always(*map(sampled_by, [Shuffling(1), Shuffling(2)])),
    "growing data": over_growing_data,
    "a progress bar": with_a_progress_bar,
    "a frozen heap": frozen,
    "a new stream for each epoch": lambda: lambda epoch: [DataLoader(Endless(10 * epoch))],
    "two streams of one class": lambda: always(DataLoader(Endless()), DataLoader(Endless(50))),
    "one stream in two loops": lambda: always(*[DataLoader(Endless())] * 2),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_resume_hands_each_thing_to_its_own_object(tmp_path, script):
    def job(folder, tick):
        seen, loaders = [], SCRIPTS[script]()
        run = fermata.Run(folder, seen=seen)
        for epoch in run.epochs(EPOCHS):
            for loader in loaders(epoch):
                for _, batch in run.enumerate(loader, 2 if "stream" in script else None):
                    tick()
                    seen.append(int(batch[0]))
        return seen

    whole = finish(job, tmp_path / "whole")
    for tick in range(1, whole.ticks):
        stop(job, tmp_path / str(tick), tick)
        assert finish(job, tmp_path / str(tick)).result == whole.result, tick


def test_persistent_workers_find_the_end_of_a_stream_that_a_count_has_just_used_up(tmp_path):
    def job(folder, tick):
        run = fermata.Run(folder)
        loader = DataLoader(CountingAtItsEnd(), None, num_workers=1, persistent_workers=True)
        return [batch for _ in run.epochs(EPOCHS) for _, batch in run.enumerate(loader, 2)]

    assert finish(job, tmp_path).result == [0, 0, 10, 10, 20, 20]


def test_an_object_that_is_its_own_iterator_begins_once_in_each_pass(tmp_path):
    def job(folder, tick):
        run, loaders = fermata.Run(folder), (batched_by(OwnIterator()), OwnIterator())
        return [
            int(batch[0])
            for _ in run.epochs(1)
            for one in loaders
            for _, batch in run.enumerate(one, 4)
        ]

    assert finish(job, tmp_path).result == [13, 12, 11, 23] * 2


class Share:
    """It works out its rank's batches when it is first used."""

    def __init__(self, size):
        self.size, self.batches = size, None

    def __iter__(self):
        rank, ranks = (int(os.environ.get(*one)) for one in [("RANK", 0), ("WORLD_SIZE", 1)])
        self.batches = self.batches or np.arange(8)[rank::ranks].reshape(-1, self.size).tolist()
        return iter(self.batches)


@pytest.mark.parametrize(
    ("size", "ranks", "expected"),
    [(4, 1, [[0, 1, 2, 3], [4, 5, 6, 7]]), (2, 2, [[[0, 2], [4, 6]], [[1, 3], [5, 7]]])],
)
def test_a_list_of_another_batch_size_or_of_other_ranks_stays_behind(
    tmp_path, size, ranks, expected
):
    def job_for(size):
        def job(folder, tick):
            run, seen = fermata.Run(folder), []
            loader = DataLoader(range(8), batch_sampler=Share(size))
            for _ in run.epochs(2):
                seen = [batch.tolist() for _, batch in run.enumerate(loader)]
                tick()
            return seen

        return job

    stop(job_for(2), tmp_path, 1)
    assert finish(job_for(size), tmp_path, ranks).result == expected


@pytest.mark.parametrize(
    ("loop", "workers"), [("Hugging Face", 0), ("Hugging Face", 1), ("Lightning", 1)]
)
def test_a_stream_that_is_longer_than_it_says_loses_no_batch(tmp_path, loop, workers):
    job = job_with(loop, Endless, workers)
    stop(job, tmp_path, LENGTH)
    assert [item[0] for item in finish(job, tmp_path).result] == [*range(1, EPOCHS * LENGTH + 1)]


def test_a_collator_sees_each_sample_unchanged_and_draws_anew_on_each_rank(tmp_path):
    class Words(IterableDataset):
        def __iter__(self):
            for word in range(LENGTH):
                torch.manual_seed(0)
                yield {"words": [word]}

    class Ending:
        draw = None

        def __call__(self, sample):
            self.draw = self.draw or random.Random(0)
            sample["words"].append(self.draw.random())
            return sample["words"]

    def job(folder, tick):
        loader = DataLoader(Words(), None, collate_fn=Ending())
        return [batch for _, batch in fermata.Run(folder).enumerate(loader)]

    batches = list(itertools.chain(*finish(job, tmp_path, ranks=2).result))
    assert [batch[:-1] for batch in batches] == [[word] for word in range(LENGTH)] * 2
    assert len({batch[-1] for batch in batches}) == 2 * LENGTH
