"""Two ranks, started by Lightning's own launcher. Arguments: a directory, the sample, photos."""

import os
import sys
from pathlib import Path

import lightning
import torch
from job_support import get_samples, make_loader, read_epochs, run_sample
from lightning.pytorch.callbacks import ModelCheckpoint


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.batches = []
        self.validation_ids = []

    def training_step(self, batch):
        self.batches.append((self.current_epoch, get_samples(batch)))
        return self.weight.sum()

    def validation_step(self, batch):
        self.validation_ids += batch["id"].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(model, *loaders, checkpoint=None, callbacks=(), **options):
    options = {"max_epochs": 3, "devices": 1, "num_sanity_val_steps": 0, **options}
    trainer = lightning.Trainer(
        accelerator="cpu",
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    trainer.fit(model, *loaders, ckpt_path=checkpoint)
    return model.batches


def save_every_step(directory):
    return ModelCheckpoint(directory, "{step}", every_n_train_steps=1, save_top_k=-1)


class SelfSharding(torch.utils.data.IterableDataset):
    def __iter__(self):
        if torch.distributed.is_initialized():
            return iter(range(torch.distributed.get_rank(), 8, 2))
        return iter(range(8))


def main(directory, sample, photos):
    rank = int(os.environ.get("LOCAL_RANK", 0))
    ddp = {"devices": 2, "strategy": "ddp"}
    expected = read_epochs(make_loader(rank=rank, world_size=2), 3)

    # These are made before `fit`, when rank 0 has no rank variables.
    train_loader = make_loader()
    validation_loader = make_loader(7, shuffle=False, last_batch="partial")
    stream_loader = make_loader(SelfSharding(), shard=False)
    next(iter(train_loader))
    model = Recorder()
    saver = save_every_step(directory)
    assert fit(model, train_loader, validation_loader, callbacks=[saver], **ddp) == expected
    assert model.validation_ids == list(range(rank, 7, 2)) * 3

    for step in (3, 5):  # An epoch has 5 steps.
        checkpoint = Path(directory) / f"step={step}.ckpt"
        assert fit(Recorder(), make_loader(), checkpoint=checkpoint, **ddp) == expected[step:]

    batches = fit(Recorder(), stream_loader, max_epochs=1, **ddp)
    assert [id_ for _, samples in batches for id_, _ in samples] == list(range(rank, 8, 2))

    run_sample(sample, photos, Path(directory) / "sample", "--devices=2", "--epochs=1")
    (Path(directory) / f"passed-{rank}").touch()
    torch.distributed.barrier()


if __name__ == "__main__":
    main(*sys.argv[1:])
