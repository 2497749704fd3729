"""Trains a small network on an image folder with Lightning.

    python samples/train_lightning.py samples/photos run --devices 2

Run it again with more --epochs, or after stopping it, to resume from the last checkpoint.
"""

import argparse
from pathlib import Path
from typing import Any

import anabranch as ab
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn


@ab.pipeline
def augment(image: Any, label: Any) -> dict[str, Any]:
    image = ab.random_resized_crop(ab.decode_image(image), size=(32, 32), scale=(0.3, 1.0))
    if ab.coin(0.5):
        image = ab.horizontal_flip(image)
    return {"image": ab.normalize(image, mean=0.45, std=0.225), "label": label}


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Conv2d(3, 32, 3, stride=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(32, class_count),
        )

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        loss = nn.functional.cross_entropy(self.network(batch["image"]), batch["label"])
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("checkpoint_directory", type=Path)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()

    photos = ab.ImageFolder(options.photos)
    loader = ab.Loader(
        augment, photos, 4, shuffle=True, shard="auto", last_batch="drop", framework="torch"
    )
    checkpoint = options.checkpoint_directory / "latest.ckpt"
    saver = ModelCheckpoint(
        checkpoint.parent, checkpoint.stem, every_n_train_steps=2, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        devices=options.devices, max_epochs=options.epochs, callbacks=[saver], logger=False
    )
    trainer.fit(
        Classifier(len(photos.classes)),
        loader,
        ckpt_path=checkpoint if checkpoint.exists() else None,
    )


if __name__ == "__main__":
    main()
