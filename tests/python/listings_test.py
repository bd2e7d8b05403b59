"""The manual's Python listings that are in no example."""

import numpy as np
import safetensors.torch
from children import bits_of
from small_task import Data, model_and_optimizer, update
from torch.utils.data import DataLoader

import fermata


def test_a_loop_needs_only_numpy(tmp_path):
    folder = tmp_path
    weights, noise = np.zeros(10), np.random.default_rng(1)
    run = fermata.Run(folder, weights=weights, noise=noise, save_every=100)
    for _ in run.steps(1000):
        weights -= 0.01 * (weights - 3 + noise.normal(size=10))
    assert np.allclose(weights, 3, atol=0.3)


def test_early_stopping_finishes_the_run_and_its_model_loads_elsewhere(tmp_path):
    model, optimizer = model_and_optimizer()
    folder, loader, scores = tmp_path, DataLoader(Data(), 8), []

    def train_on(batch):
        update(model, optimizer, batch, lambda: None)

    def validate():
        return abs(len(scores) - 2)

    with fermata.Run(folder, model=model, optimizer=optimizer, scores=scores) as run:
        for _ in run.epochs():
            for _, batch in run.enumerate(loader):
                train_on(batch)
            scores.append(validate())
            if min(scores[-3:]) > min(scores):
                break
    assert scores == [2, 1, 0, 1, 2, 3]

    trained, (model, _), checkpoint = model, model_and_optimizer(), max(folder.glob("0*"))
    safetensors.torch.load_model(model, checkpoint / "model.safetensors")
    assert bits_of(model) == bits_of(trained)


def test_a_task_comes_every_so_many_updates(tmp_path):
    run, seen = fermata.Run(tmp_path), []

    def validate():
        seen.append(run.updates)

    run.every(1000, validate)
    assert len(list(run.steps(2500))) == 2500
    assert seen == [1000, 2000]


def test_a_mirrored_run_resumes_on_an_empty_disk_with_a_file_of_its_own(tmp_path):
    (bucket := tmp_path / "mirror").mkdir()
    for machine, steps in ("first", 2), ("second", 5):
        folder, best = tmp_path / machine / "run", tmp_path / machine / "best.txt"
        weights, cloud = np.zeros(1), None
        run = fermata.Run(
            folder, mirror=bucket, mirror_files=[best], preemption_notice=cloud, weights=weights
        )
        for _ in run.steps(steps):
            weights += 1
            with best.open("a") as file:
                file.write(machine[0])
    assert (weights[0], best.read_text()) == (5, "ffsss")


def test_the_readmes_loop_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, optimizer = model_and_optimizer()
    loader = DataLoader(Data(), 8)

    def train_on(batch):
        update(model, optimizer, batch, lambda: None)

    run = fermata.Run("checkpoints", model=model, optimizer=optimizer)
    for epoch in run.epochs(10):  # noqa: B007
        for i, batch in run.enumerate(loader):  # noqa: B007
            train_on(batch)
    assert run.updates == 50
