"""The trainer, and the loops that it puts in the place of Lightning's.

Lightning guesses from its counters where a checkpoint was made, and replays or drops a part of the
epoch. These loops know the place, so they leave that logic switched off.
"""

import contextlib
import subprocess

import lightning
from lightning.pytorch import callbacks, loops, strategies
from lightning.pytorch.trainer.connectors.checkpoint_connector import _CheckpointConnector
from lightning.pytorch.trainer.connectors.signal_connector import _SignalConnector
from lightning.pytorch.utilities.signature_utils import is_param_in_hook_signature
from lightning_utilities.core.apply_func import apply_to_collection

from fermata import _log, _trainers
from fermata._trainers import ExactLoader
from fermata._types import Value
from fermata.errors import Exit, InputError
from fermata.lightning._fit import Fit
from fermata.options import Options

_HOOKS = {
    lightning.Trainer: ["_run_sanity_check", "_run_stage"],
    loops._FitLoop: [
        "done",
        "on_advance_start",
        "on_advance_end",
        "on_iteration_done",
        "setup_data",
    ],
    loops._TrainingEpochLoop: [
        "advance",
        "done",
        "on_advance_end",
        "on_run_start",
        "reset",
        "_should_check_val_fx",
    ],
    loops._EvaluationLoop: ["_evaluation_step", "on_run_end"],
    _CheckpointConnector: ["dump_checkpoint", "restore_loops", "restore_model", "resume_start"],
    _SignalConnector: ["register_signal_handlers"],
}


def _running(loop: Value) -> Value:
    """Returns the fit, unless the loop runs for another purpose, such as a search for a rate."""
    fit = loop.trainer._fermata_fit
    return fit if fit and fit.is_running else None


class _FitLoop(loops._FitLoop):
    @property
    def done(self) -> bool:
        return not ((fit := _running(self)) and fit.resumes_mid_epoch) and super().done

    def setup_data(self) -> None:
        before = self._combined_loader
        if not (fit := self.trainer._fermata_fit):
            return super().setup_data()  # type: ignore[no-any-return]
        if before is None or self._should_reload_train_dl:
            fit.checkpointer.pass_place("loaders")
        strategy = self.trainer.strategy
        process = strategy.process_dataloader
        strategy.process_dataloader = lambda loader: fit.wrap(process(loader))
        try:
            super().setup_data()
        finally:
            del strategy.process_dataloader
        if self._combined_loader is not before:
            fit.use_loaders(self._combined_loader.flattened)

    def on_advance_start(self) -> None:
        if fit := _running(self):
            fit.before_epoch()
            self.setup_data()
            fit.checkpointer.pass_place("epoch")
        super().on_advance_start()

    def on_advance_end(self) -> None:
        if fit := _running(self):
            fit.end_epoch()
        super().on_advance_end()
        # After the last epoch, a resume would skip `on_train_end`.
        if fit and not self._is_done_quietly():
            fit.checkpointer.boundary()

    def _is_done_quietly(self) -> bool:
        """`done` would log its reason a second time."""
        limits = (
            (self.epoch_loop.global_step, self.max_steps),
            (self.epoch_progress.current.processed, self.max_epochs),
        )
        is_reached = any(limit != -1 and count >= limit for count, limit in limits)
        return is_reached or (self.trainer.should_stop and self._can_stop_early)


class _EpochLoop(loops._TrainingEpochLoop):
    @property
    def done(self) -> bool:
        return not ((fit := _running(self)) and fit.stage == "validation") and super().done

    def reset(self) -> None:
        if (fit := _running(self)) and fit.resumes_mid_epoch:
            fit.arrive()
        else:
            super().reset()

    def on_run_start(self, data_fetcher: Value) -> None:
        fit = self.trainer._fermata_fit
        if fit:
            fit.begin_epoch()
        super().on_run_start(data_fetcher)
        if fit and not fit.loaders[0].has_begun:  # Lightning counts on an iterator from before.
            iter(data_fetcher)
            data_fetcher.fetched += self.batch_progress.current.ready

    def advance(self, data_fetcher: Value) -> None:
        if not (fit := _running(self)):
            super().advance(data_fetcher)
        elif fit.stage != "validation":
            super().advance(data_fetcher)
            fit.end_batch()

    def on_advance_end(self, data_fetcher: Value) -> None:
        fit = _running(self)
        validates = fit and self._should_check_val_fx(data_fetcher)
        if validates:
            fit.stage = "validation"
            fit.checkpointer.mark()
        super().on_advance_end(data_fetcher)
        if not fit:
            return
        fit.stage = "batches"
        fit.checkpointer.drop_mark()
        # After the last batch, `on_train_epoch_end` may need what the module has collected.
        if fit.is_between_updates and not self.done:
            fit.checkpointer.boundary()


class _ValidationLoop(loops._EvaluationLoop):
    def _evaluation_step(self, *args: Value, **kwargs: Value) -> Value:
        if fit := _running(self):
            fit.checkpointer.leave_if_stopped()
        return super()._evaluation_step(*args, **kwargs)

    def on_run_end(self) -> Value:
        while (fit := _running(self)) and fit.checkpointer.leave_if_stopped(is_busy=False):
            pass
        return super().on_run_end()


class _Checkpoints(_CheckpointConnector):
    def resume_start(self, *args: Value, **kwargs: Value) -> None:
        fit = self.trainer._fermata_fit
        if fit and not fit.is_open and (saved := fit.open()):
            self._loaded_checkpoint = saved
        else:
            super().resume_start(*args, **kwargs)

    def _resumed_fit(self) -> Value:
        fit = self.trainer._fermata_fit
        return fit if fit and fit.checkpointer.saved else None

    def restore_model(self) -> None:
        try:
            super().restore_model()
        except RuntimeError as error:
            if fit := self._resumed_fit():
                raise InputError(
                    f"the model has changed since {fit.checkpointer.saved.where}: {error}"
                ) from error
            raise

    def restore_loops(self) -> None:
        if fit := self._resumed_fit():
            fit.put_progress(self._loaded_checkpoint)
        else:
            super().restore_loops()


class _Signals(_SignalConnector):
    def register_signal_handlers(self) -> None:
        if not self.trainer._fermata_fit:
            super().register_signal_handlers()
        elif getattr(
            self.trainer._accelerator_connector.cluster_environment, "auto_requeue", False
        ):
            _log.info("Lightning's auto_requeue is off; the job file is to requeue on status 143")


class Trainer(lightning.Trainer):
    """Saves to `fermata` in `default_root_dir`, and `fit` resumes from there by itself.

    A `ckpt_path` counts only until Fermata has a checkpoint of its own.
    """

    def __init__(self, *, run_options: Options | None = None, **kwargs: Value) -> None:
        with _log.logging_failure():
            _trainers.require_hooks(lightning, _HOOKS)
        self.run_options = run_options or Options()
        self._fermata_fit: Fit | None = None
        self._has_default_folder = kwargs.get("default_root_dir") is None
        super().__init__(**kwargs)
        # These are set up by now, and only their methods differ.
        self.fit_loop.__class__ = _FitLoop
        self.fit_loop.epoch_loop.__class__ = _EpochLoop
        self.fit_loop.epoch_loop.val_loop.__class__ = _ValidationLoop
        self._checkpoint_connector.__class__ = _Checkpoints
        self._signal_connector.__class__ = _Signals

    @property
    def train_dataloader(self) -> Value:
        """A hook that reads the data gets the user's own loader, and leaves the position alone."""
        return apply_to_collection(super().train_dataloader, ExactLoader, lambda one: one.original)

    def fit(self, model: Value, *args: Value, **kwargs: Value) -> None:
        is_tuning = any(getattr(callback, "_early_exit", False) for callback in self.callbacks)
        if is_tuning or self.fast_dev_run:
            super().fit(model, *args, **kwargs)
            return
        with _log.logging_failure(), contextlib.ExitStack() as at_the_end:
            self._refuse_what_cannot_resume(model)
            folder, options = at_the_end.enter_context(
                _trainers.store_for(self.run_options, self.default_root_dir)
            )
            fit = self._fermata_fit = Fit(
                self,
                folder,
                options,
                self._has_default_folder and not options.folder,
            )
            at_the_end.callback(self._end_fit, fit)
            with fit.checkpointer.ending_on_failure():
                super().fit(model, *args, **kwargs)

    def _refuse_what_cannot_resume(self, model: Value) -> None:
        strategy = self.strategy
        is_known = isinstance(strategy, strategies.SingleDeviceStrategy | strategies.DDPStrategy)
        start_method = getattr(strategy, "_start_method", "popen")
        # These load a checkpoint of their own, or save other weights than they train.
        kinds = callbacks.LearningRateFinder, callbacks.BatchSizeFinder, callbacks.ModelPruning
        _trainers.refuse(
            {f"the callback {type(one).__name__}": isinstance(one, kinds) for one in self.callbacks}
        )
        step = getattr(model, "training_step", lambda: None)
        _trainers.refuse(
            {
                type(strategy).__name__: not is_known
                or isinstance(strategy, strategies.DeepSpeedStrategy),
                f"DDP with the start method '{start_method}'": start_method != "popen",
                "a training_step that takes dataloader_iter": is_param_in_hook_signature(
                    step, "dataloader_iter", explicit=True
                ),
            }
        )

    def _end_fit(self, fit: Fit) -> None:
        self._fermata_fit = None
        fit.close()

    def _run_sanity_check(self) -> None:
        if not (self._fermata_fit and self._fermata_fit.checkpointer.saved):
            super()._run_sanity_check()

    def _run_stage(self) -> Value:
        fit = self._fermata_fit
        if not fit or fit.is_running:
            return super()._run_stage()
        try:
            fit.start()
            result = super()._run_stage()
            fit.finish()
        except Exit:
            self._await_own_ranks()
            raise
        return result

    def _await_own_ranks(self) -> None:
        """Lightning would kill this process if a rank that it has started gave 143 first."""
        started = getattr(self.strategy.launcher, "procs", [])
        ranks, started[:] = list(started), []
        for rank in ranks:
            try:
                rank.wait(10)
            except subprocess.TimeoutExpired:
                rank.kill()
