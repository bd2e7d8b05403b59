"""Hugging Face's `Trainer`, made safe to preempt: `from fermata.transformers import Trainer`."""

import contextlib
import dataclasses
import inspect
from pathlib import Path

import transformers
from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard
from transformers.trainer_callback import ExportableState
from transformers.trainer_utils import sort_checkpoints

from fermata import _log, _ranks, _trainers
from fermata._checkpointer import Checkpointer
from fermata._inspection import Carryover
from fermata._slots import Slot, slot_for
from fermata._structure import Structure
from fermata._trainers import ExactLoader
from fermata._types import Value
from fermata.errors import InputError
from fermata.options import Options

__all__ = ["Seq2SeqTrainer", "Trainer"]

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
# What the trainer keeps between steps, outside its `state`.
_COUNTERS = [
    "_total_loss_scalar",
    "_globalstep_last_logged",
    "_initial_global_step",
    "current_flos",
]
_OBJECTS = ["model", "optimizer", "scheduler", "trainer", "position", "structure"]
# The saved optimizer, scheduler and generators would override a change of these.
_FIXED_ARGUMENTS = [
    "adam_beta1",
    "adam_beta2",
    "adam_epsilon",
    "gradient_accumulation_steps",
    "learning_rate",
    "seed",
    "weight_decay",
]


@dataclasses.dataclass
class _Position:
    epoch: int = 0
    # "start" before the first epoch, "step" within the epoch, "epoch" after it, and "last" after
    # the epoch that ends the training.
    stage: str = "start"
    # Whether the log, evaluation and export that follow the step or the epoch are still to come.
    is_due: bool = False
    loader: _trainers.LoaderPosition | None = None
    # The last step's, which the log at the end of the epoch needs.
    grad_norm: float | None = None
    learning_rate: float | None = None


class _Training(transformers.TrainerCallback):
    """The state of one call of `train`."""

    def __init__(self, trainer: "Trainer", checkpointer: Checkpointer) -> None:
        self.trainer = trainer
        self.checkpointer = checkpointer
        self.position = _Position()
        self.carryover = Carryover()
        self.loader: ExactLoader | None = None
        self.is_resumed = False
        self.is_at_epoch_end = False
        self.grad_norm: Value = None
        self._saved_arguments: dict[str, Value] = {}

    def open(self) -> None:
        self.checkpointer.add({"position": Slot(self._get_position, self._put_position)})
        self.checkpointer.open(lambda saved: _trainers.require_same_run(saved, _OBJECTS))
        if self.checkpointer.saved:
            self.checkpointer.restore("position")
        self.is_resumed = self.position.stage != "start"
        if not self.is_resumed:
            self.checkpointer.saved = None
        for name, before in self._saved_arguments.items() if self.is_resumed else ():
            if before != (now := getattr(self.trainer.args, name)):
                raise InputError(
                    f"the run in '{self.checkpointer.folder}' has {name}={before}, and can't go on "
                    f"with {now}; undo the change, or use another folder"
                )

    def add_objects(self) -> None:
        trainer = self.trainer
        slots = {
            "model": slot_for("model", trainer.model),
            "optimizer": slot_for("optimizer", trainer.optimizer),
            "scheduler": slot_for("scheduler", trainer.lr_scheduler),
        }
        self.checkpointer.add(slots | {"trainer": Slot(self._get_trainer, self._put_trainer)})
        self.checkpointer.slots["structure"] = Structure({"model": slots["model"].module}, {}).slot
        self.checkpointer.prepare_ranks()
        if self.is_resumed:
            self.checkpointer.restore(*slots, "trainer")
            self.checkpointer.watch(*slots)

    def arrive(self) -> None:
        self.checkpointer.restore("trainer", "structure")
        self.checkpointer.arrive()

    def _get_position(self) -> Value:
        # Reading the norm waits for the GPU, so that is left until a save.
        if self.grad_norm is not None:
            self.position.grad_norm = float(self.grad_norm)
        arguments = {name: getattr(self.trainer.args, name) for name in _FIXED_ARGUMENTS}
        return {**vars(self.position), "carryover": self.carryover.values, "arguments": arguments}

    def _put_position(self, saved: Value) -> None:
        self.carryover = Carryover(saved.pop("carryover"))
        self._saved_arguments = saved.pop("arguments")
        self.position = _Position(**saved)

    def _callbacks(self) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for callback in self.trainer.callback_handler.callbacks:
            if isinstance(callback, ExportableState) or hasattr(callback, "load_state_dict"):
                name = type(callback).__name__
                found[f"{name} {sum(key.split()[0] == name for key in found)}"] = callback
        return found

    def _get_trainer(self) -> Value:
        trainer = self.trainer
        scaler = trainer.accelerator.scaler
        return {
            "state": dict(vars(trainer.state)),
            "control": dict(vars(trainer.control)),
            "counters": {name: getattr(trainer, name, 0) for name in _COUNTERS},
            "loss": float(getattr(trainer, "_tr_loss", 0)),
            "scaler": scaler and scaler.state_dict(),
            "callbacks": {
                name: one.state_dict()
                if hasattr(one, "load_state_dict")
                else one.state().get("attributes", {})
                for name, one in self._callbacks().items()
            },
        }

    def _put_trainer(self, saved: Value) -> None:
        trainer, state = self.trainer, saved["state"]
        if state["global_step"] >= state["max_steps"]:  # The training may have been made longer.
            saved["control"]["should_training_stop"] = (
                state["global_step"] >= trainer.state.max_steps
            )
        for name in "max_steps", "num_train_epochs", "logging_steps", "eval_steps", "save_steps":
            del state[name]  # These follow the arguments.
        trainer.state.__dict__.update(state)
        trainer.control.__dict__.update(saved["control"])
        trainer.__dict__.update(saved["counters"])
        if hasattr(trainer, "_tr_loss"):
            trainer._tr_loss.fill_(saved["loss"])
        if saved["scaler"] and trainer.accelerator.scaler:
            trainer.accelerator.scaler.load_state_dict(saved["scaler"])
        for name, callback in self._callbacks().items():
            if name in saved["callbacks"]:
                put = getattr(callback, "load_state_dict", callback.__dict__.update)
                put(saved["callbacks"][name])

    def on_train_begin(self, *_: Value, **__: Value) -> None:
        if self.is_resumed and self.position.stage == "epoch" and not self.position.is_due:
            self.arrive()

    def on_epoch_end(self, *_: Value, **__: Value) -> None:
        self.is_at_epoch_end = True

    def on_prediction_step(self, *_: Value, **__: Value) -> None:
        # On fewer than all ranks, as in a user's callback, there could be no vote.
        if self.position.is_due or self.position.stage == "start":
            self.checkpointer.leave_if_stopped()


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
            folder = at_the_end.enter_context(
                _trainers.store_for(self.run_options, self.args.output_dir)
            )
            self._training = _Training(self, Checkpointer(folder, self.run_options))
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
            loader, self._training.checkpointer, lambda: True, reading
        )
        return model, self._training.loader

    def _run_epoch(self, **given: Value) -> None:
        training = self._training
        position = training.position
        start = None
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
        elif given["resume_from_checkpoint"] and given["epoch"] == given["epochs_trained"]:
            skipped = given["steps_trained_in_current_epoch"]
            _log.info(f"Continuing from Hugging Face's checkpoint, by skipping {skipped} batches")
            training.loader.begin_epoch(given["epoch"], 0, Carryover(), None)
            start = training.loader.skip(skipped)
        training.checkpointer.drop_mark()
        position.epoch, position.stage, position.loader = given["epoch"], "step", start
        training.loader.begin_epoch(given["epoch"], 0, training.carryover, start)
        super()._run_epoch(**given)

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
