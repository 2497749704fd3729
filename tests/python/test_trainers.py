"""Ranks, epochs and resuming under Lightning, Accelerate and `spawn`.

The jobs in jobs/ run as two processes on loopback, and make their own assertions.
"""

import os
import sys
from pathlib import Path

import pytest
import torch
from job_support import make_loader, read_epochs

from harness import BIN, SAMPLES, execute, noise, write_pictures

pytest.importorskip("accelerate")
pytest.importorskip("lightning")

from lightning.pytorch.callbacks import ModelCheckpoint
from lightning_job import Recorder, fit, save_every_step

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

JOBS = Path(__file__).parent / "jobs"
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
STEPS_PER_EPOCH = 3


@pytest.fixture
def photos(tmp_path):
    for label in range(2):
        write_pictures(tmp_path / f"photos/{label}", [noise(20, 30, i) for i in range(9)])
    return tmp_path / "photos"


def run_job(directory, *arguments):
    environment = os.environ | {
        # In the simulated package, "auto" is a GPU that PyTorch does not have.
        "PYTHONPATH": str(BIN.parent / "python"),
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    result = execute([sys.executable, *arguments], env=environment, cwd=directory)
    assert result.returncode == 0, result.stderr
    assert len([*directory.glob("passed-*")]) == 2, result.stderr
    return result.stdout


def test_lightning_ddp(tmp_path, photos):
    run_job(tmp_path, JOBS / "lightning_job.py", tmp_path, SAMPLES / "train_lightning.py", photos)
    checkpoint = torch.load(tmp_path / "sample/latest.ckpt")
    assert checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"][0]["position"] == 16


def test_accelerate(tmp_path, photos):
    job = JOBS / "accelerate_job.py", tmp_path, SAMPLES / "train_accelerate.py", photos
    assert "of 18 correct" in run_job(tmp_path, *TORCHRUN, "--nproc-per-node=2", *job)


def test_spawn(tmp_path):
    run_job(tmp_path, JOBS / "spawn_job.py", tmp_path)


class ShiftedStream(torch.utils.data.IterableDataset):
    start = 0

    def set_epoch(self, epoch):
        self.start = 100 * epoch

    def __iter__(self):
        return iter(range(self.start, self.start + 7))


@pytest.fixture(params=[7, ShiftedStream()], ids=["sized", "iterable"])
def source(request):
    return request.param


@pytest.mark.parametrize("limit", [{}, {"max_epochs": -1, "max_steps": 9}], ids=str)
def test_lightning_resumes_at_every_step(tmp_path, source, limit):
    expected = read_epochs(make_loader(source), 3)
    saver = save_every_step(tmp_path)
    assert fit(Recorder(), make_loader(source), callbacks=[saver], **limit) == expected
    for step in range(1, 8):
        checkpoint = tmp_path / f"step={step}.ckpt"
        resumed = fit(Recorder(), make_loader(source), checkpoint=checkpoint, **limit)
        assert resumed == expected[step:], step


@pytest.mark.parametrize("limit", [{}, {"max_epochs": -1, "max_steps": 9}], ids=str)
@pytest.mark.parametrize("is_after_validation", [False, True])
def test_lightning_resumes_at_the_end_of_an_epoch(tmp_path, source, limit, is_after_validation):
    expected = read_epochs(make_loader(source), 3)
    saver = ModelCheckpoint(
        tmp_path, "{step}", save_top_k=-1, save_on_train_epoch_end=not is_after_validation
    )
    fit(Recorder(), make_loader(source), make_loader(4), callbacks=[saver], **limit)
    for step in (STEPS_PER_EPOCH, 2 * STEPS_PER_EPOCH):
        checkpoint = tmp_path / f"step={step}.ckpt"
        loaders = make_loader(source), make_loader(4)
        assert fit(Recorder(), *loaders, checkpoint=checkpoint, **limit) == expected[step:], step


@pytest.mark.parametrize("is_reused", [False, True])
def test_lightning_reloads_loaders_in_the_current_epoch(tmp_path, source, is_reused):
    class Reloading(Recorder):
        def __init__(self):
            super().__init__()
            self.loader = make_loader(source)

        def train_dataloader(self):
            return self.loader if is_reused else make_loader(source)

    expected = read_epochs(make_loader(source), 3)
    options = {"reload_dataloaders_every_n_epochs": 1}
    assert fit(Reloading(), callbacks=[save_every_step(tmp_path)], **options) == expected
    for step in (3, 4):
        checkpoint = tmp_path / f"step={step}.ckpt"
        assert fit(Reloading(), checkpoint=checkpoint, **options) == expected[step:], step


def test_lightning_with_one_batch_per_epoch():
    expected = read_epochs(make_loader(7), 3)[::STEPS_PER_EPOCH]
    assert fit(Recorder(), make_loader(7), limit_train_batches=1) == expected


def test_lightning_resumes_after_validation_within_an_epoch(tmp_path):
    expected = read_epochs(make_loader(9), 3)
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, save_on_train_epoch_end=False)
    fit(Recorder(), make_loader(9), make_loader(4), callbacks=[saver], val_check_interval=2)
    for step in (2, 4, 6):
        options = {"checkpoint": tmp_path / f"step={step}.ckpt", "val_check_interval": 2}
        assert fit(Recorder(), make_loader(9), make_loader(4), **options) == expected[step:], step


def test_lightning_continues_a_finished_run(tmp_path, source):
    expected = read_epochs(make_loader(source), 3)
    for step in (3, 4):
        saver = ModelCheckpoint(tmp_path, "{step}")
        fit(Recorder(), make_loader(source), callbacks=[saver], max_steps=step)
        options = {"checkpoint": saver.best_model_path, "max_epochs": -1, "max_steps": 9}
        resumed = fit(Recorder(), make_loader(source), **options)
        assert [samples for _, samples in resumed] == [samples for _, samples in expected[step:]]
