"""What training changes in models and optimizers, and their `state_dict`s leave out: which weights
are frozen, which layers are in eval mode, and which groups of parameters have been added."""

from collections.abc import Mapping

from fermata._slots import Slot
from fermata._types import Value
from fermata.errors import InputError


class Structure:
    def __init__(self, modules: Mapping[str, Value], optimizers: Mapping[str, Value]) -> None:
        self._modules = modules
        self._optimizers = optimizers
        self._first_groups = {name: len(one.param_groups) for name, one in optimizers.items()}
        # It is restored only at the saved position, as the code before may make the same changes.
        self.slot = Slot(self._get, self._put)

    def _named(self, members: str) -> dict[str, Value]:
        return {
            path: member
            for name, module in self._modules.items()
            for path, member in getattr(module, f"named_{members}")(prefix=name)
        }

    def _get(self) -> Value:
        parameters = self._named("parameters")
        names = {id(parameter): name for name, parameter in parameters.items()}
        return {
            "frozen": [name for name, one in parameters.items() if not one.requires_grad],
            "evaluating": [
                name for name, one in self._named("modules").items() if not one.training
            ],
            "added_groups": {
                name: {
                    index: [names.get(id(parameter)) for parameter in group["params"]]
                    for index, group in enumerate(optimizer.param_groups)
                    if index >= self._first_groups[name]
                }
                for name, optimizer in self._optimizers.items()
            },
        }

    def _put(self, saved: Value) -> None:
        parameters = self._named("parameters")
        frozen, evaluating = set(saved["frozen"]), set(saved["evaluating"])
        for name, parameter in parameters.items():
            parameter.requires_grad_(name not in frozen)
        for name, module in self._named("modules").items():
            module.training = name not in evaluating
        for name, groups in saved["added_groups"].items():
            optimizer = self._optimizers[name]
            for index, members in groups.items():
                self._first_groups[name] = min(self._first_groups[name], index)
                if index < len(optimizer.param_groups):
                    continue
                if None in members:
                    raise InputError(
                        f"'{name}' had gained parameters that are in no model of the run; add "
                        "their group before the loop"
                    )
                optimizer.add_param_group({"params": [parameters[member] for member in members]})
