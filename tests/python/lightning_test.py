"""Lightning's trainer resumes exactly, with its validation, callbacks and ranks."""

import os
from pathlib import Path

import lightning
import pytest
import torch
import torchmetrics
from children import bits_of, expect_exact, finish, start, stop
from lightning.pytorch import callbacks, loops
from small_task import Data, loss_of, network, sample
from torch.utils.data import DataLoader, IterableDataset

import fermata
from fermata.lightning import Trainer


class Stream(IterableDataset):
    def __iter__(self):
        return map(sample, range(30))


class Module(lightning.LightningModule):
    def __init__(self, tick, width=50):
        super().__init__()
        self.tick, self.net, self.mean, self.history = (
            tick,
            network(width),
            torchmetrics.MeanMetric(),
            [None],
        )
        self.register_buffer("temperature", torch.ones(()))
        self.net[0].requires_grad_("RANK" in os.environ)  # DDP ignores what starts frozen.
        self.outputs, self.batches = [], 0

    def on_train_start(self):
        self.temperature *= 2
        assert next(iter(self.trainer.train_dataloader)) is not None

    def on_train_epoch_start(self):
        self.temperature *= 0.9
        self.noise = torch.rand(())
        if self.current_epoch == 1:
            self.net[0].requires_grad_(True)

    def training_step(self, batch):
        batches = batch if isinstance(batch, list) else [batch]
        loss = sum(loss_of(self.net, one) for one in batches) * self.temperature + self.noise
        self.tick()
        self.outputs.append(loss)
        self.batches += 1
        self.mean(loss)
        self.log("mean", self.mean, on_step=False, on_epoch=True)
        self.log("loss", loss, on_epoch=True, batch_size=4, sync_dist=True)
        return loss

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.tick()
        self.log("score", loss_of(self.net, batch), batch_size=4, sync_dist=True)

    def on_train_epoch_end(self):
        self.history.append([torch.stack(self.outputs).sum().item(), self.batches])
        self.outputs.clear()
        self.history.append(
            {name: float(value) for name, value in sorted(self.trainer.callback_metrics.items())}
        )

    def on_save_checkpoint(self, checkpoint):
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint):
        self.history = checkpoint["history"]

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.01)
        schedulers = torch.optim.lr_scheduler
        return [optimizer], [
            {"scheduler": schedulers.StepLR(optimizer, 1, 0.9), "interval": "epoch"},
            {"scheduler": schedulers.ReduceLROnPlateau(optimizer, patience=0), "monitor": "loss"},
        ]


def job_with(
    loader=lambda: DataLoader(Data(), 4, shuffle=True),
    width=50,
    more=lambda: {},
    ckpt_path=None,
    mirrored=False,
    **options,
):
    def job(folder, tick):
        model = Module(tick, width)
        best = callbacks.ModelCheckpoint(monitor="score", save_top_k=2, save_last=True)
        quiet = {
            "accelerator": "cpu",
            "logger": False,
            "enable_model_summary": False,
            "max_epochs": 3,
        }
        given = quiet | options | more()
        given["callbacks"] = [best, *given.get("callbacks", [])]
        mirror = folder.parent / "mirror" if mirrored else None
        trainer = Trainer(
            default_root_dir=folder,
            run_options=fermata.Options(save_every=2, mirror=mirror),
            **given,
        )
        trainer.fit(model, loader(), DataLoader(Data(12), 4), ckpt_path=ckpt_path)
        files = sorted(file.name for file in Path(best.dirpath).iterdir())
        return bits_of(
            [
                model,
                model.history,
                trainer.global_step,
                files,
                best.best_model_score,
            ]
        )

    return job


JOBS = {
    "accumulation": job_with(accumulate_grad_batches=4),
    "validation in mid-accumulation": job_with(accumulate_grad_batches=2, val_check_interval=3),
    "max_steps": job_with(max_epochs=None, max_steps=23),
    "early stopping": job_with(
        max_epochs=99,
        more=lambda: {"callbacks": [callbacks.EarlyStopping("score", patience=2, min_delta=9)]},
    ),
    "stream": job_with(lambda: DataLoader(Stream(), 4)),
    "two loaders": job_with(
        lambda: [DataLoader(Data(12), 4, shuffle=True), DataLoader(Data(), 4, num_workers=1)]
    ),
    "mirror": job_with(mirrored=True, val_check_interval=3),
    "mirror and logger": job_with(mirrored=True, logger=True),
    "reloading": job_with(reload_dataloaders_every_n_epochs=1, limit_train_batches=6),
}


@pytest.mark.parametrize("kind", JOBS)
def test_a_fit_resumes_exactly(tmp_path, kind):
    expect_exact(JOBS[kind], tmp_path, stops=8)


def test_three_ranks_resume_exactly(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", "29500")
    monkeypatch.setenv("GROUP_RANK", "0")
    job = job_with(lambda: DataLoader(Data(72), 4), devices=3, strategy="ddp", max_epochs=2)
    expect_exact(job, tmp_path, stops=3, ranks=3)


def test_a_stop_leaves_a_validation_and_the_best_models_stay_in_the_first_loggers_folder(tmp_path):
    job = job_with(logger=True)
    assert stop(job, tmp_path / "run", 11).ticks == 11
    assert finish(job, tmp_path / "run").result == finish(job, tmp_path / "whole").result
    assert [one.parent.name for one in tmp_path.glob("run/lightning_logs/*/checkpoints")] == [
        "version_0"
    ]


def test_a_second_fit_of_a_script_has_its_own_store(tmp_path):
    def job(folder, tick):
        model = Module(tick)
        for _ in range(2):
            Trainer(
                default_root_dir=folder, max_epochs=1, logger=False, enable_checkpointing=False
            ).fit(model, DataLoader(Data(), 4))
        return bits_of(model)

    stop(job, tmp_path / "run", 14)
    ending = finish(job, tmp_path / "run")
    assert (ending.ticks, ending.result) == (6, finish(job, tmp_path / "whole").result)


def test_another_experiment_in_the_working_directory_is_refused(tmp_path):
    def job(folder, tick, rate=0.1):
        os.chdir(folder)
        model = Module(tick)
        model.configure_optimizers = lambda: torch.optim.SGD(model.parameters(), rate)
        Trainer(max_epochs=1, logger=False).fit(model, DataLoader(Data(), 20))

    finish(job, tmp_path)
    assert "has nothing left to train" in finish(job, tmp_path).log
    ending = start(lambda *given: job(*given, rate=0.5), tmp_path)
    assert (ending.status, "whose lr was 0.1" in ending.log) == (2, True)


def test_a_checkpoint_of_lightnings_counts_only_for_the_first_start(tmp_path):
    finish(job_with(max_epochs=1), tmp_path / "first")
    job = job_with(ckpt_path=tmp_path / "first/checkpoints/last.ckpt")
    stop(job, tmp_path / "run", 4)
    assert finish(job, tmp_path / "run").ticks == 2 * 13 - 4


def test_a_changed_model_a_strategy_that_is_not_known_and_a_missing_hook_are_refused(
    tmp_path, monkeypatch
):
    stop(job_with(), tmp_path, 3)
    for job, message in (
        (job_with(width=9), "the model has changed"),
        (job_with(callbacks=[callbacks.LearningRateFinder()]), "LearningRateFinder can't"),
        (job_with(strategy="ddp_spawn"), "start method 'spawn'"),
    ):
        ending = start(job, tmp_path)
        assert (ending.status, message in ending.log) == (2, True), ending.log
    monkeypatch.delattr(loops._EvaluationLoop, "_evaluation_step")
    with pytest.raises(
        fermata.InputError,
        match=f"lightning {lightning.__version__} has no _EvaluationLoop._evaluation_step",
    ):
        Trainer()
