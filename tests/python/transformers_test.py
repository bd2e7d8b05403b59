"""Hugging Face's trainer resumes exactly, with its evaluation, callbacks and ranks."""

from pathlib import Path

import pytest
import torch
import transformers
from children import bits_of, expect_exact, finish, start, stop, without_timings
from small_task import Data, loss_of, network, sample

import fermata
from fermata.transformers import Seq2SeqTrainer, Trainer


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return map(sample, range(32))


class Model(torch.nn.Module):
    def __init__(self, tick, width):
        super().__init__()
        self.tick, self.net = tick, network(width)

    def forward(self, x, labels):
        self.tick()
        return {"loss": loss_of(self.net, {"x": x, "labels": labels})}


def job_with(
    data=Data, width=50, callbacks=list, kind=Trainer, resume=None, mirrored=False, **options
):
    def job(folder, tick):
        model = Model(tick, width)
        given = {
            "num_train_epochs": 3,
            "per_device_train_batch_size": 4,
            "per_device_eval_batch_size": 4,
            "learning_rate": 0.01,
            "logging_steps": 4,
            "save_steps": 5,
            "save_total_limit": 2,
            "use_cpu": True,
            "report_to": "none",
        }
        arguments = transformers.Seq2SeqTrainingArguments(str(folder), **given | options)
        own = {"run_options": fermata.Options(mirror=folder.parent / "mirror")} if mirrored else {}
        trainer = kind(
            model,
            arguments,
            train_dataset=data(),
            eval_dataset=Data(12),
            callbacks=callbacks(),
            **own,
        )
        output = trainer.train(resume)
        history = list(map(without_timings, trainer.state.log_history))
        trainer.accelerator.wait_for_everyone()
        exports = sorted(one.name for one in Path(folder).glob("checkpoint-*"))
        # Of Hugging Face's own checkpoints, a mirror has only the best.
        return bits_of([model, history, output.training_loss, mirrored or exports])

    return job


BEST = {"load_best_model_at_end": True, "metric_for_best_model": "loss"}
JOBS = {
    "accumulation": job_with(gradient_accumulation_steps=4, dataloader_num_workers=1),
    "evaluation by steps": job_with(
        eval_strategy="steps", eval_steps=5, eval_on_start=True, **BEST
    ),
    "by epochs": job_with(
        eval_strategy="epoch",
        save_strategy="epoch",
        logging_strategy="epoch",
        kind=Seq2SeqTrainer,
        **BEST,
    ),
    "early stopping": job_with(
        eval_strategy="steps",
        eval_steps=5,
        callbacks=lambda: [transformers.EarlyStoppingCallback(3, 9)],
        **BEST,
    ),
    "mirror, with an early best model": job_with(
        mirrored=True, eval_strategy="steps", eval_steps=5, greater_is_better=True, **BEST
    ),
    "stream": job_with(Stream, max_steps=11, gradient_accumulation_steps=2),
}


@pytest.mark.parametrize("kind", JOBS)
def test_a_training_resumes_exactly(tmp_path, kind):
    expect_exact(JOBS[kind], tmp_path, stops=8)


def test_three_ranks_resume_exactly(tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    job = job_with(
        lambda: Data(72),
        eval_strategy="epoch",
        ddp_find_unused_parameters=False,
        num_train_epochs=2,
    )
    expect_exact(job, tmp_path, stops=3, ranks=3)


def test_a_stop_leaves_an_evaluation(tmp_path):
    assert stop(job_with(eval_strategy="steps", eval_steps=5), tmp_path, 6).ticks == 6


def test_more_steps_take_a_finished_training_further(tmp_path):
    constant = {"lr_scheduler_type": "constant", "save_strategy": "no"}
    for steps in 7, 10, 14:
        longer = finish(job_with(max_steps=steps, **constant), tmp_path / "longer")
    whole = finish(job_with(max_steps=14, **constant), tmp_path / "whole")
    assert (longer.ticks, longer.result[0]) == (4, whole.result[0])


def test_a_checkpoint_of_hugging_faces_counts_only_for_the_first_start(tmp_path):
    finish(job_with(kind=transformers.Trainer, max_steps=5), tmp_path)
    stop(job_with(resume=True), tmp_path, 2)
    assert finish(job_with(resume=True), tmp_path).ticks == 30 - 5 - 2


def test_the_skipping_to_a_checkpoint_of_hugging_faces_is_part_of_one_pass(tmp_path):
    class Counting(Stream):
        passes = 0

        def __iter__(self):
            self.passes += 1
            assert self.passes == 1
            return super().__iter__()

    finish(job_with(Stream, kind=transformers.Trainer, max_steps=5), tmp_path)
    assert finish(job_with(Counting, resume=True, max_steps=7), tmp_path).ticks == 2


def test_a_stop_leaves_the_skipping_to_a_checkpoint_of_hugging_faces(tmp_path):
    def job(folder, tick):
        class Ticking(Data):
            def __getitem__(self, index):
                tick()
                return sample(index)

        return job_with(Ticking, resume=True)(folder, lambda: None)

    finish(job_with(kind=transformers.Trainer, max_steps=5), tmp_path)
    assert stop(job, tmp_path, 2).ticks == 4
    assert finish(job_with(resume=True), tmp_path).ticks == 30 - 5


def test_a_changed_model_an_option_that_cannot_work_and_a_missing_hook_are_refused(
    tmp_path, monkeypatch
):
    stop(job_with(), tmp_path, 3)
    for job, message in (
        (job_with(width=9), "'model' has changed"),
        (job_with(learning_rate=0.5), "has learning_rate=0.01"),
        (job_with(ignore_data_skip=True), "ignore_data_skip can't"),
    ):
        ending = start(job, tmp_path)
        assert (ending.status, message in ending.log) == (2, True), ending.log
    monkeypatch.delattr(transformers.Trainer, "get_resumed_dataloader")
    with pytest.raises(
        fermata.InputError,
        match=f"transformers {transformers.__version__} has no Trainer.get_resumed_dataloader",
    ):
        Trainer()
