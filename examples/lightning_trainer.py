"""Trains under Lightning, with validation and early stopping: python lightning_trainer.py FOLDER"""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from plain_loop import Spirals, classifier
from torch.utils.data import DataLoader

import fermata
from fermata.lightning import Trainer


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = classifier()

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("loss", self.training_step(batch), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.01)


def main() -> None:
    lightning.seed_everything(1)
    best = ModelCheckpoint(monitor="loss")
    trainer = Trainer(
        default_root_dir=sys.argv[1],
        max_epochs=30,
        callbacks=[best, EarlyStopping("loss", patience=5)],
        run_options=fermata.Options(save_interval="5min"),
    )
    loader = DataLoader(Spirals(), batch_size=30, shuffle=True)
    trainer.fit(Classifier(), loader, DataLoader(Spirals(), batch_size=500))
    print(f"Best loss: {best.best_model_score:.6f}, in {best.best_model_path}")


if __name__ == "__main__":
    main()
