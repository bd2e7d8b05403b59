"""Writes tests/samples/tensor-files, for the tests of the drill's readers.

It needs torch, numpy and safetensors. Each "same" file has the tensors of its "first" in other
bytes, and each "other" differs from it in one element of the second tensor.
"""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "samples/tensor-files"


class Trap:
    """Loading this would leave a folder behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, ("the-pickle-was-run",)


def checkpoint(weight: torch.Tensor, moment: torch.Tensor, note: object) -> dict[str, Any]:
    model = {"embedding": weight, "output": torch.nn.Parameter(moment)}
    other_types = [moment.bfloat16(), torch.arange(3).to(torch.uint16), torch.empty(0, 2)]
    return {"model": model, "more": other_types, "step": torch.tensor(7), "note": note}


def main() -> None:
    weight, moment = torch.arange(6.0).reshape(2, 3), torch.arange(4.0)
    changed = moment + torch.tensor([0, 0, 0, 1e-6])
    in_columns = weight.T.contiguous().T
    in_larger_storage = torch.cat([torch.ones(5), moment])[5:]
    torch.save(checkpoint(weight, moment, Trap()), FOLDER / "first.pt")
    torch.save(checkpoint(in_columns, in_larger_storage, "resumed"), FOLDER / "same.pt")
    torch.save(checkpoint(weight, changed, Trap()), FOLDER / "other.pt")

    for name, second in {"first": moment, "same": moment, "other": changed}.items():
        save_file({"a": weight, "b": second}, FOLDER / f"{name}.safetensors", {"note": name})
        save = np.savez_compressed if name == "same" else np.savez
        save(FOLDER / f"{name}.npz", a=weight.numpy(), b=second.numpy(), step=np.int64(7))

    rates = [0.1, 2**70, -3, b"bytes", None]
    values = {"first": [rates, rates], "same": [rates, rates[:]], "other": [rates, rates[1:]]}
    for name, pair in values.items():
        (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps({"rates": pair, "seen": {1, 2}}, 4))


if __name__ == "__main__":
    main()
