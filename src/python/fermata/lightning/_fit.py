"""The state of one call of `Trainer.fit`."""

import collections
import copy
from pathlib import Path

from lightning.pytorch.loops.loop import _Loop
from lightning.pytorch.trainer import call

from fermata import _trainers
from fermata._carryover import Carryover, Carryovers
from fermata._checkpointer import Checkpointer
from fermata._gradients import Gradients
from fermata._slots import Slot
from fermata._structure import Structure
from fermata._trainers import ExactLoader
from fermata._types import Value
from fermata.errors import InputError
from fermata.lightning import _metrics
from fermata.lightning._attributes import Attributes
from fermata.lightning._exports import Exports
from fermata.options import Options

_OBJECTS = ["model", "optimizers", "trainer", "position", "gradients", "structure", "attributes"]


class Fit:
    def __init__(
        self, trainer: Value, folder: Path, options: Options, is_in_default_folder: bool
    ) -> None:
        self._trainer = trainer
        self._is_in_default_folder = is_in_default_folder
        self.checkpointer = Checkpointer(folder, options, self._take_checkpoint)
        self._exports = Exports(trainer, self.checkpointer)
        self.is_open = False
        self.is_running = False
        # "start" before the first epoch, "epoch" between two, "batches" within one, and
        # "validation" if that is due.
        self.stage = "start"
        self.is_between_updates = True
        self.loaders: list[ExactLoader] = []
        self._carryovers = Carryovers()
        self._gradients = Gradients({})
        # Lightning's own checkpoint in three parts, as it was last taken or loaded.
        self._parts: dict[str, Value] = dict.fromkeys(["model", "optimizers", "trainer"])
        self._saved_position: Value = None
        self._saved_groups: list[Value] = []
        self._weights_before: Value = None

    @property
    def resumes_mid_epoch(self) -> bool:
        return self.checkpointer.saved is not None and self.stage != "epoch"

    def open(self) -> dict[str, Value] | None:
        """Returns the saved state in the form of Lightning's checkpoints, if there is one."""
        self.is_open = True
        self._parts["model"] = self._weights()
        slots = {name: self._slot_of_part(name) for name in self._parts}
        self.checkpointer.add(slots)
        self.checkpointer.slots["attributes"] = Attributes(self._trainer.lightning_module).slot
        self.checkpointer.slots["position"] = Slot(lambda: None, self._put_position)

        def load(saved: Value) -> None:
            _trainers.require_same_run(saved, _OBJECTS)
            self.checkpointer.restore("position")
            if self.stage != "start":
                self.checkpointer.restore(*slots)

        self.checkpointer.open(load)
        if self.stage == "start":
            self.checkpointer.saved = None
        self._exports.watch(self._parts["trainer"])
        if not self.checkpointer.saved:
            return None
        self._saved_groups = [
            copy.deepcopy(one["param_groups"]) for one in self._parts["optimizers"]
        ]
        weights = self._parts["model"]
        weights._metadata = getattr(self._trainer.lightning_module.state_dict(), "_metadata", None)
        saved = {
            **self._parts["trainer"],
            "state_dict": weights,
            "optimizer_states": self._parts["optimizers"],
        }
        self._parts = dict.fromkeys(self._parts)
        return saved

    def _experiment(self) -> dict[str, Value]:
        module = self._trainer.lightning_module
        settings = {"class": type(module).__name__, **module.hparams}
        for optimizer in self._trainer.optimizers:
            settings = getattr(optimizer, "defaults", {}) | settings
        return {name: one for name, one in settings.items() if type(one) in (bool, int, float, str)}

    def _require_same_experiment(self, saved: Value) -> None:
        """Scripts that name no folder all share the working directory."""
        before = self._saved_position["experiment"]
        for name, value in self._experiment().items() if self._is_in_default_folder else ():
            if repr(before.get(name, value)) != repr(value):
                raise InputError(
                    f"{saved.where} is of a module whose {name} was {before[name]!r}, and this "
                    f"one's is {value!r}; give each experiment its own default_root_dir"
                )

    def _weights(self) -> Value:
        return collections.OrderedDict(self._trainer.strategy.lightning_module_state_dict())

    def _stamp_of_weights(self) -> Value:
        self._parts["model"] = self._weights()
        return self.checkpointer.stamp("model")

    def _slot_of_part(self, name: str) -> Slot:
        return Slot(
            lambda: self._parts[name],
            lambda saved: self._parts.update({name: saved}),
            in_place=name == "model",
            replicated=name == "optimizers",
        )

    def _take_checkpoint(self) -> None:
        """The hooks `on_save_checkpoint` take part, as in Lightning's own saves."""
        checkpoint = self._trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
        self._parts = {
            "model": collections.OrderedDict(checkpoint.pop("state_dict")),
            "optimizers": checkpoint.pop("optimizer_states"),
            # A resume doesn't read the hyperparameters, which may be any objects.
            "trainer": {
                key: value
                for key, value in checkpoint.items()
                if "hyper_parameters" not in key and "hparams_" not in key
            },
        }

    def _get_position(self) -> Value:
        trainer = self._trainer
        done = trainer.fit_loop.epoch_loop.batch_progress.current.ready
        return {
            "experiment": self._experiment(),
            "stage": self.stage,
            "loaders": [
                loader.position_after(done) for loader in self.loaders if self.stage != "epoch"
            ],
            "carryover": self._carryovers.saved(),
            "is_between_updates": self.is_between_updates,
            "should_stop": trainer.should_stop,
            "loaders_epoch": trainer.fit_loop._last_train_dl_reload_epoch,
            "metrics": _metrics.state_of(trainer),
            "exports": self._exports.state(),
        }

    def _put_position(self, saved: Value) -> None:
        self._saved_position = saved
        self.stage, self.is_between_updates = saved["stage"], saved["is_between_updates"]
        self._carryovers = Carryovers(saved["carryover"])
        self._trainer.should_stop = saved["should_stop"]

    def put_progress(self, checkpoint: Value) -> None:
        loops = [self._trainer.fit_loop]
        loops[0].load_state_dict(checkpoint["loops"]["fit_loop"])
        for loop in loops:
            loop.on_iteration_done()  # It then no longer takes itself to be restarting.
            loops += [inner for inner in vars(loop).values() if isinstance(inner, _Loop)]

    def start(self) -> None:
        """Call it once the optimizers exist, and the model is wrapped."""
        optimizers = self._trainer.optimizers
        _trainers.refuse(
            {
                "ZeroRedundancyOptimizer": any(
                    hasattr(one, "consolidate_state_dict") for one in optimizers
                )
            }
        )
        self._gradients = Gradients({str(index): one for index, one in enumerate(optimizers)})
        self._gradients.watch()
        self.checkpointer.slots["position"].get = self._get_position
        self.checkpointer.slots["gradients"] = self._gradients.slot
        self.checkpointer.slots["structure"] = Structure(
            {"model": self._trainer.lightning_module}, {}
        ).slot
        if self.checkpointer.saved:
            self._require_same_experiment(self.checkpointer.saved)
            self._weights_before = self._stamp_of_weights()
        else:
            self.checkpointer.mark()  # It also refuses at once what can't be saved.
        self.checkpointer.prepare_ranks()
        self.is_running = True

    def before_epoch(self) -> None:
        """In mid-epoch, its first hooks now run again, since they may set up what isn't saved."""
        self._carryovers.begin_epoch()
        if not self.resumes_mid_epoch:
            if self.checkpointer.saved:
                self.arrive()
            self.stage = "epoch"

    def arrive(self) -> None:
        trainer, position = self._trainer, self._saved_position
        self._undo_first_hooks()
        trainer.fit_loop._last_train_dl_reload_epoch = position["loaders_epoch"]
        _metrics.restore(trainer, position["metrics"])
        self._exports.restore(position["exports"])
        self.checkpointer.restore("structure", "gradients", "attributes")
        self.checkpointer.arrive()

    def _undo_first_hooks(self) -> None:
        trainer, checkpointer = self._trainer, self.checkpointer
        if self._stamp_of_weights() != self._weights_before:
            checkpointer.restore("model")
            trainer.lightning_module.load_state_dict(self._parts["model"], strict=False)
        checkpointer.restore("trainer")
        checkpoint = self._parts["trainer"]
        self.put_progress(checkpoint)
        call._call_callbacks_load_state_dict(trainer, checkpoint)
        for config, saved in zip(
            trainer.lr_scheduler_configs, checkpoint["lr_schedulers"], strict=False
        ):
            config.scheduler.load_state_dict(saved)
        for optimizer, groups in zip(trainer.optimizers, self._saved_groups, strict=True):
            for group, saved in zip(optimizer.param_groups, groups, strict=False):
                group.update({key: value for key, value in saved.items() if key != "params"})

    def wrap(self, loader: Value) -> ExactLoader:
        return ExactLoader(
            loader, self.checkpointer, lambda: self.is_running and self.is_between_updates
        )

    def use_loaders(self, loaders: list[ExactLoader]) -> None:
        for loader in self.loaders:
            loader.close()
        self.loaders = list(loaders)

    def begin_epoch(self) -> None:
        starts: list[Value] = [None] * len(self.loaders)
        self.checkpointer.drop_mark()
        if self.is_running and self.stage == "epoch":
            self.stage = "batches"
        elif self.is_running:
            starts = self._saved_position["loaders"]
        for index, (loader, start) in enumerate(zip(self.loaders, starts, strict=True)):
            carryover = self._carryovers[index] if self.is_running else Carryover()
            loader.begin_epoch(self._trainer.current_epoch, index, carryover, start)

    def end_batch(self) -> None:
        self.is_between_updates = self._gradients.end_body()
        if self.is_between_updates:
            self.checkpointer.note_update()

    def end_epoch(self) -> None:
        self.stage = "epoch"
        for loader in self.loaders:
            loader.end_epoch()

    def finish(self) -> None:
        if self.checkpointer.saved:
            self.arrive()
        self.is_running = False
        self.stage = "epoch"
        self.checkpointer.finish()

    def close(self) -> None:
        self.checkpointer.close()
        self._gradients.unwatch()
        self._exports.unwatch()
        self.use_loaders([])
        self._trainer.fit_loop._combined_loader = None  # Its loaders have had their last batch.
