"""The drills' job under Lightning."""

import lightning
import torch
from task import (
    ACCUMULATION,
    BATCH,
    EPOCHS,
    FOLDER,
    SAVE_EVERY,
    WORKERS,
    Data,
    Net,
    optimize,
    seed,
    write_result,
)

import fermata
from fermata.lightning import Trainer


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = Net()

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.net(**batch)["loss"]

    def configure_optimizers(self) -> object:
        optimizer, scheduler = optimize(self)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


seed()
model = Module()
Trainer(
    max_epochs=EPOCHS,
    accumulate_grad_batches=ACCUMULATION,
    accelerator="cpu",
    logger=False,
    enable_progress_bar=False,
    enable_model_summary=False,
    default_root_dir=FOLDER,
    run_options=fermata.Options(save_every=SAVE_EVERY),
).fit(model, torch.utils.data.DataLoader(Data(), BATCH, shuffle=True, num_workers=WORKERS))
write_result(model)
