"""One of two ranks under torchrun. Arguments: a directory, the sample, photos."""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from job_support import get_samples, make_loader, read_epochs, run_sample


def check_last_batch_synchronizes_gradients(accelerator):
    model = accelerator.prepare(torch.nn.Linear(1, 1))
    validation_loader = make_loader(8)
    for source in (23, iter(range(23))):
        flags = []
        for _ in accelerator.prepare(make_loader(source)):
            next(iter(validation_loader))
            list(validation_loader)
            with accelerator.accumulate(model):
                flags.append(accelerator.sync_gradients)
        assert flags == [False, False, True, False, True]
        assert not accelerator.gradient_state.in_dataloader


def check_gathering_removes_padding(accelerator, early_loader):
    loaders = [(make_loader(size, 4, last_batch="pad"), size) for size in (3, 9, 14, 16)]
    loaders += [(early_loader, 11), (make_loader(iter(range(13)), 4, last_batch="pad"), 13)]
    for loader, size in loaders:
        ids = [accelerator.gather_for_metrics(batch["id"]) for batch in accelerator.prepare(loader)]
        assert sorted(torch.cat(ids).tolist()) == list(range(size))


def check_resuming(directory):
    accelerator = Accelerator(cpu=True)
    expected = read_epochs(make_loader(rank=accelerator.process_index, world_size=2), 3)
    loader = accelerator.prepare(make_loader())
    step_count = len(loader)
    batches = []
    for epoch in range(3):
        for batch in loader:
            batches.append((epoch, get_samples(batch)))
            accelerator.save_state(directory / str(len(batches)))
    assert batches == expected
    accelerator.wait_for_everyone()

    # As in Accelerate's own examples, which never set the loader's epoch.
    for step in (2, 5, 8):
        accelerator = Accelerator(cpu=True)
        loader = accelerator.prepare(make_loader())
        accelerator.load_state(directory / str(step))
        first_epoch, skipped_count = divmod(step, step_count)
        rest = accelerator.skip_first_batches(loader, skipped_count)
        assert len(rest) == step_count - skipped_count
        batches = [
            (epoch, get_samples(batch))
            for epoch in range(first_epoch, 3)
            for batch in (rest if epoch == first_epoch else loader)
        ]
        assert batches == expected[step:]

    loader = make_loader()
    loader.set_epoch(1)
    rest = accelerator.skip_first_batches(loader, 3)
    assert [(1, get_samples(batch)) for batch in rest] == expected[8:10]
    rest = accelerator.skip_first_batches(make_loader(iter(range(12))), 2)
    assert [batch["id"].tolist() for batch in rest] == [[8 + loader.rank, 10 + loader.rank]]


def main(directory, sample, photos):
    directory = Path(directory)
    early_loader = make_loader(11, 4, last_batch="pad")
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    assert accelerator.num_processes == 2
    check_last_batch_synchronizes_gradients(accelerator)
    check_gathering_removes_padding(accelerator, early_loader)
    check_resuming(directory)
    run_sample(sample, photos, directory / "sample", "--epochs=1")
    (directory / f"passed-{accelerator.process_index}").touch()


if __name__ == "__main__":
    main(*sys.argv[1:])
