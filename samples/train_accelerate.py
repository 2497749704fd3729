"""Trains and evaluates a small network on an image folder with Hugging Face Accelerate.

    torchrun --standalone --nproc-per-node 2 samples/train_accelerate.py samples/photos run

Run it again with more --epochs, or after stopping it, to resume from the last checkpoint.
"""

import argparse
from pathlib import Path
from typing import Any

import anabranch as ab
import torch
from accelerate import Accelerator
from torch import nn


@ab.pipeline
def augment(image: Any, label: Any) -> dict[str, Any]:
    image = ab.random_resized_crop(ab.decode_image(image), size=(32, 32), scale=(0.3, 1.0))
    if ab.coin(0.5):
        image = ab.horizontal_flip(image)
    return {"image": ab.normalize(image, mean=0.45, std=0.225), "label": label}


@ab.pipeline
def resize(image: Any, label: Any) -> dict[str, Any]:
    image = ab.resize(ab.decode_image(image), size=(32, 32))
    return {"image": ab.normalize(image, mean=0.45, std=0.225), "label": label}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("checkpoint_directory", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()

    accelerator = Accelerator(gradient_accumulation_steps=2, cpu=not torch.cuda.is_available())
    photos = ab.ImageFolder(options.photos)
    train_loader = ab.Loader(
        augment, photos, 4, shuffle=True, shard="auto", last_batch="drop", framework="torch"
    )
    test_loader = ab.Loader(resize, photos, 4, shard="auto", last_batch="pad", framework="torch")
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, len(photos.classes)),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    model, optimizer, train_loader, test_loader = accelerator.prepare(
        model, optimizer, train_loader, test_loader
    )
    if options.checkpoint_directory.exists():
        accelerator.load_state(str(options.checkpoint_directory))

    for epoch in range(train_loader.epoch, options.epochs):
        for batch in train_loader:
            with accelerator.accumulate(model):
                loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
                accelerator.backward(loss)
                optimizer.step()
                optimizer.zero_grad()
        with torch.no_grad():
            results = [
                accelerator.gather_for_metrics(model(batch["image"]).argmax(1) == batch["label"])
                for batch in test_loader
            ]
        is_correct = torch.cat(results)
        accelerator.print(f"epoch {epoch}: {is_correct.sum()} of {len(is_correct)} correct")
        accelerator.save_state(str(options.checkpoint_directory))
    accelerator.end_training()


if __name__ == "__main__":
    main()
