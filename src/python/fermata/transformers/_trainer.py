"""The trainer, and the steps of Hugging Face's loop that it overrides."""

import contextlib
import inspect
from pathlib import Path

import transformers
from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard
from transformers.trainer_utils import sort_checkpoints

from fermata import _log, _ranks, _trainers
from fermata._checkpointer import Checkpointer
from fermata._trainers import ExactLoader
from fermata._types import Value
from fermata.errors import InputError
from fermata.options import Options
from fermata.transformers._training import Training

_HOOKS = [
    "_evaluate",
    "_finalize_training",
    "_init_training_state",
    "_load_rng_state",
    "_maybe_log_save_evaluate",
    "_prepare_for_training",
    "_run_epoch",
    "_save_checkpoint",
    "get_resumed_dataloader",
]
_EPOCH_ARGUMENTS = [
    "epochs_trained",
    "num_update_steps_per_epoch",
    "resume_from_checkpoint",
    "steps_trained_in_current_epoch",
]


class Trainer(transformers.Trainer):
    """Saves to `fermata` in the output folder, and `train` resumes from there by itself.

    The folders `checkpoint-N` are still written as the arguments say, with the model alone.
    """

    def __init__(self, *args: Value, run_options: Options | None = None, **kwargs: Value) -> None:
        with _log.logging_failure():
            _trainers.require_hooks(transformers, {transformers.Trainer: _HOOKS})
            taken = inspect.signature(transformers.Trainer._run_epoch).parameters
            if missing := [name for name in _EPOCH_ARGUMENTS if name not in taken]:
                raise InputError(
                    f"transformers {transformers.__version__} has no {missing[0]} in "
                    "Trainer._run_epoch, which Fermata needs"
                )
        super().__init__(*args, **kwargs)
        self.run_options = run_options or Options()
        self._training: Value = None

    def train(
        self,
        resume_from_checkpoint: Value = None,
        trial: Value = None,
        *args: Value,
        **kwargs: Value,
    ) -> Value:
        """`resume_from_checkpoint` counts only until Fermata has a checkpoint of its own."""
        with _log.logging_failure(), contextlib.ExitStack() as at_the_end:
            _trainers.refuse(
                {
                    "hyperparameter_search": trial is not None,
                    "auto_find_batch_size": self.args.auto_find_batch_size,
                    "enable_jit_checkpoint": getattr(self.args, "enable_jit_checkpoint", False),
                    "ignore_data_skip": self.args.ignore_data_skip,
                    "deepspeed": self.is_deepspeed_enabled,
                    "fsdp": self.is_fsdp_enabled,
                    "parallelism_config": getattr(self.accelerator, "parallelism_config", None),
                }
            )
            folder, options = at_the_end.enter_context(
                _trainers.store_for(self.run_options, self.args.output_dir)
            )
            self._training = Training(self, Checkpointer(folder, options))
            self.add_callback(self._training)
            at_the_end.callback(self._end_training)
            with self._training.checkpointer.ending_on_failure():
                self._training.open()
                start = self._foreign_checkpoint(resume_from_checkpoint)
                return super().train(start, trial, *args, **kwargs)

    def _foreign_checkpoint(self, given: Value) -> Value:
        if self._training.is_resumed or given is not True:
            return None if self._training.is_resumed else given
        whole = [
            one
            for one in sort_checkpoints(self.args.output_dir)
            if Path(one, "optimizer.pt").exists()
        ]
        return whole[-1] if whole else None

    def _end_training(self) -> None:
        training, self._training = self._training, None
        self.remove_callback(training)
        training.checkpointer.close()
        if training.loader is not None:
            training.loader.close()

    def _init_training_state(self, *args: Value, **kwargs: Value) -> Value:
        start = super()._init_training_state(*args, **kwargs)
        position = self._training.position
        if not self._training.is_resumed:
            return start
        return position.epoch + (position.stage == "epoch" and not position.is_due), 0

    def _prepare_for_training(self, *args: Value, **kwargs: Value) -> Value:
        model, loader = super()._prepare_for_training(*args, **kwargs)
        self._training.add_objects()
        # The step moves its batch to the device anyway. Only a dispatcher's ranks need each other.
        is_plain = isinstance(loader, DataLoaderShard) or (
            isinstance(loader, DataLoaderDispatcher) and _ranks.count() == 1
        )
        reading = loader.base_dataloader if is_plain else loader
        self._training.loader = ExactLoader(
            loader, self._training.checkpointer, lambda: True, reading, looks_ahead=True
        )
        return model, self._training.loader

    def _run_epoch(self, **given: Value) -> None:
        training = self._training
        position = training.position
        start = None
        is_foreign = given["resume_from_checkpoint"] and given["epoch"] == given["epochs_trained"]
        if training.checkpointer.saved:
            training.arrive()
            if position.is_due:
                self._do_what_is_due(given)
            if position.stage == "epoch" or (position.stage == "last" and self._is_over(given)):
                return
            start = position.loader
            given["steps_trained_in_current_epoch"] = start["count"] if start else 0
            given["resume_from_checkpoint"] = training.checkpointer.folder
            if self.control.should_training_stop or self.control.should_epoch_stop:
                given["num_update_steps_per_epoch"] = 0
        training.loader.begin_epoch(given["epoch"], 0, training.carryovers[0], start)
        if is_foreign:
            skipped = given["steps_trained_in_current_epoch"]
            _log.info(f"Continuing from Hugging Face's checkpoint, by skipping {skipped} batches")
            training.checkpointer.mark()  # So a stop can leave the skipping.
            start = training.loader.skip(skipped)
        training.checkpointer.drop_mark()
        position.epoch, position.stage, position.loader = given["epoch"], "step", start
        super()._run_epoch(**given)
        training.carryovers.begin_epoch()  # The next one's callbacks come before this method.

    def _is_over(self, given: Value) -> bool:
        """Whether the epoch in which an earlier training ended has nothing more to give."""
        done = self._training.position.loader
        return bool(
            self.control.should_training_stop or (done and done["count"] >= given["steps_in_epoch"])
        )

    def get_resumed_dataloader(self, dataloader: Value, num_batches: int) -> Value:
        return dataloader  # It has been positioned.

    def _load_rng_state(self, checkpoint: Value) -> None:
        if not self._training.is_resumed:
            super()._load_rng_state(checkpoint)

    def _evaluate(self, *args: Value, **kwargs: Value) -> Value:
        if self._training.is_resumed and not self._training.position.is_due:
            return {}  # `eval_on_start` belongs to the first start.
        if self._training.position.stage == "start":
            self._training.checkpointer.mark()
        return super()._evaluate(*args, **kwargs)

    def _maybe_log_save_evaluate(
        self,
        tr_loss: Value,
        grad_norm: Value,
        model: Value,
        trial: Value,
        epoch: Value,
        ignore_keys_for_eval: Value,
        start_time: float,
        learning_rate: float | None = None,
    ) -> None:
        """The trainer calls this after each step, and after each epoch."""
        training, position = self._training, self._training.position
        if training.is_at_epoch_end:
            training.is_at_epoch_end = False
            training.loader.end_epoch()
            position.stage = "last" if self.control.should_training_stop else "epoch"
            if position.stage == "epoch":
                position.loader = None
        else:
            training.checkpointer.note_update()
            training.grad_norm, position.learning_rate = grad_norm, learning_rate
            position.loader = training.loader.position_after()
        self._do_what_is_due(
            {"model": model, "ignore_keys_for_eval": ignore_keys_for_eval, "start_time": start_time}
        )

    def _do_what_is_due(self, given: Value) -> None:
        training, position = self._training, self._training.position
        position.is_due = self.control.should_evaluate or self.control.should_save
        if position.is_due:
            training.checkpointer.mark()
            training.checkpointer.leave_if_stopped()
        super()._maybe_log_save_evaluate(
            self._tr_loss,
            position.grad_norm if training.grad_norm is None else training.grad_norm,
            given["model"],
            None,
            position.epoch,
            given["ignore_keys_for_eval"],
            given["start_time"],
            learning_rate=position.learning_rate,
        )
        position.is_due = False
        if position.stage == "epoch" and self.control.should_training_stop:
            position.stage = "last"
        training.checkpointer.boundary()

    def _save_checkpoint(self, *args: Value, **kwargs: Value) -> None:
        before, self.args.save_only_model = self.args.save_only_model, True
        try:
            super()._save_checkpoint(*args, **kwargs)
        finally:
            self.args.save_only_model = before
        self._training.checkpointer.request_save()

    def _finalize_training(self, *args: Value, **kwargs: Value) -> Value:
        if self._training.checkpointer.saved:
            self._training.arrive()
        self._training.checkpointer.finish()
        return super()._finalize_training(*args, **kwargs)


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):
    """The same for `transformers.Seq2SeqTrainer`."""
