"""Saves what `self.log` has gathered, since schedulers and early stopping may decide by it."""

import torch
from torchmetrics import Metric

from fermata._types import Value

_REMEMBERED = ["_callback_metrics", "_logged_metrics"]
_ARGUMENTS = [
    "fx",
    "name",
    "prog_bar",
    "logger",
    "on_step",
    "on_epoch",
    "enable_graph",
    "add_dataloader_idx",
    "metric_attribute",
]


def _plain(value: Value) -> Value:
    """A logged time would otherwise make a file of tensors differ between equal runs."""
    return [value.tolist(), value.dtype] if torch.is_tensor(value) else [value, None]


def _tensor(trainer: Value, saved: Value) -> Value:
    value, dtype = saved
    return (
        value
        if dtype is None
        else torch.tensor(value, dtype=dtype, device=trainer.strategy.root_device)
    )


def _metric_modules(trainer: Value) -> dict[str, Value]:
    modules = trainer.lightning_module.named_modules()
    return {name: module for name, module in modules if isinstance(module, Metric)}


def state_of(trainer: Value) -> Value:
    connector = trainer._logger_connector
    return {
        # Lightning clears the sums at what it takes for an epoch's first batch.
        "is_first_batch": connector._first_loop_iter,
        "remembered": {
            name: {key: _plain(value) for key, value in getattr(connector, name).items()}
            for name in _REMEMBERED
        },
        "of_this_epoch": {
            key: {
                "arguments": {name: getattr(result.meta, name) for name in _ARGUMENTS},
                "reduce_fx": result.meta.reduce_fx.__name__,
                "sync_dist": result.meta.sync.should,
                "rank_zero_only": result.meta.sync.rank_zero_only,
                "sums": {name: _plain(getattr(result, name)) for name in result._defaults},
            }
            for key, result in trainer.fit_loop.epoch_loop._results.items()
            if result.meta.on_epoch and not result.has_reset and result.meta.sync.group is None
        },
        "modules": {
            name: {key: getattr(metric, key) for key in (*metric._defaults, "_update_count")}
            for name, metric in _metric_modules(trainer).items()
            if metric._update_count
        },
    }


def restore(trainer: Value, saved: Value) -> None:
    trainer._logger_connector._first_loop_iter = saved["is_first_batch"]
    for name, values in saved["remembered"].items():
        remembered = getattr(trainer._logger_connector, name)
        remembered.update({key: _tensor(trainer, value) for key, value in values.items()})
    modules = _metric_modules(trainer)
    for name, values in saved["modules"].items():
        for key, value in values.items():
            setattr(modules[name], key, value)
    results = trainer.fit_loop.epoch_loop._results
    for key, entry in saved["of_this_epoch"].items():
        arguments = entry["arguments"]
        value = (
            _tensor(trainer, entry["sums"]["value"])
            if entry["sums"]
            else modules[arguments["metric_attribute"]]
        )
        # This makes the entry as the module's next call of `log` expects it.
        results.log(
            value=value,
            reduce_fx=entry["reduce_fx"],
            sync_dist=entry["sync_dist"],
            sync_dist_fn=trainer.strategy.reduce,
            rank_zero_only=entry["rank_zero_only"],
            batch_size=1,
            **arguments,
        )
        for name, total in entry["sums"].items():
            setattr(results[key], name, _tensor(trainer, total))
