"""The state of one call of `Trainer.train`."""

import dataclasses

import transformers
from transformers.trainer_callback import ExportableState

from fermata import _trainers
from fermata._carryover import Carryovers
from fermata._checkpointer import Checkpointer
from fermata._slots import Slot, slot_for
from fermata._structure import Structure
from fermata._trainers import ExactLoader
from fermata._types import Value
from fermata.errors import InputError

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


class Training(transformers.TrainerCallback):
    """It is a callback too, to hear of the training's start, of epochs and of evaluations."""

    def __init__(self, trainer: Value, checkpointer: Checkpointer) -> None:
        self.trainer = trainer
        self.checkpointer = checkpointer
        self.position = _Position()
        self.carryovers = Carryovers()
        self.loader: ExactLoader | None = None
        self.is_resumed = False
        self.is_at_epoch_end = False
        self.grad_norm: Value = None
        self._saved_arguments: dict[str, Value] = {}

    def open(self) -> None:
        self.checkpointer.add({"position": Slot(self._get_position, self._put_position)})
        self.checkpointer.attach("best", self.trainer.args.output_dir, self._best_models)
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

    def _best_models(self) -> list[str]:
        best = self.trainer.state.best_model_checkpoint
        return [best] if best else []

    def _get_position(self) -> Value:
        # Reading the norm waits for the GPU, so that is left until a save.
        if self.grad_norm is not None:
            self.position.grad_norm = float(self.grad_norm)
        arguments = {name: getattr(self.trainer.args, name) for name in _FIXED_ARGUMENTS}
        return {**vars(self.position), "carryover": self.carryovers.saved(), "arguments": arguments}

    def _put_position(self, saved: Value) -> None:
        self.carryovers = Carryovers(saved.pop("carryover"))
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
        self.carryovers.begin_epoch()

    def on_epoch_end(self, *_: Value, **__: Value) -> None:
        self.is_at_epoch_end = True

    def on_prediction_step(self, *_: Value, **__: Value) -> None:
        # On fewer than all ranks, as in a user's callback, there could be no vote.
        if self.position.is_due or self.position.stage == "start":
            self.checkpointer.leave_if_stopped()
