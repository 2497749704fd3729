"""The rank and the thread count under each launcher's environment variables."""

import anabranch as ab
import pytest
from anabranch import _core
from job_support import make_loader

SLURM_STEP = "SLURM_JOB_ID=7 SLURM_STEP_ID=0"


@pytest.fixture
def export(monkeypatch):
    def export(assignments):
        for assignment in assignments.split():
            monkeypatch.setenv(*assignment.split("="))

    return export


def read_ids(loader):
    return [id_ for batch in loader for id_ in batch["id"].tolist()]


@pytest.mark.parametrize(
    "variables",
    [
        "RANK=3 WORLD_SIZE=4",
        "LOCAL_RANK=3 NODE_RANK=0 WORLD_SIZE=4",
        "LOCAL_RANK=1 NODE_RANK=1 LOCAL_WORLD_SIZE=2 WORLD_SIZE=4",
        f"LOCAL_RANK=3 NODE_RANK=0 WORLD_SIZE=4 {SLURM_STEP} SLURM_PROCID=0 SLURM_NTASKS=1",
        "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4",
        f"OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 {SLURM_STEP} SLURM_PROCID=1 SLURM_NTASKS=2",
        "PMI_RANK=3 PMI_SIZE=4",
        "MV2_COMM_WORLD_RANK=3 MV2_COMM_WORLD_SIZE=4",
        f"WORLD_SIZE=4 {SLURM_STEP} SLURM_PROCID=3 SLURM_NTASKS=4",
        f"RANK=3 WORLD_SIZE=4 {SLURM_STEP} SLURM_PROCID=3 SLURM_NTASKS=4",
        f"RANK=3 WORLD_SIZE=4 LOCAL_WORLD_SIZE=1 {SLURM_STEP} SLURM_PROCID=0 SLURM_NTASKS=4",
    ],
)
def test_the_shard_follows_the_launcher(export, variables):
    early_loader = make_loader(8, shuffle=False)
    export(variables)
    assert read_ids(make_loader(8, shuffle=False)) == read_ids(early_loader) == [3, 7]
    with pytest.raises(ab.Error, match="rank 3 of 4, so the loader must be told how to shard"):
        make_loader(shard=None)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("WORLD_SIZE=4", "WORLD_SIZE=4, but no RANK"),
        ("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=4", "WORLD_SIZE=4, but no RANK"),
        (
            f"RANK=0 WORLD_SIZE=4 {SLURM_STEP} SLURM_PROCID=3 SLURM_NTASKS=4",
            "RANK=0, but the launcher started this process as rank 3",
        ),
    ],
)
def test_an_unknown_rank_is_an_error(export, variables, message):
    export(variables)
    with pytest.raises(ab.Error, match=message):
        list(make_loader())
    assert len(read_ids(make_loader(8, shard=False))) == 8


def test_a_rank_may_become_known_after_the_loader_is_made(export):
    export("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=4")
    loader = make_loader(8, shuffle=False)
    loader.set_epoch(5)
    export("RANK=3")
    assert (loader.epoch, len(loader), read_ids(loader)) == (5, 1, [3, 7])


@pytest.mark.parametrize(
    "variables",
    [
        "RANK=0 WORLD_SIZE=4096 LOCAL_WORLD_SIZE=4096",
        "RANK=0 WORLD_SIZE=4096 LOCAL_SIZE=4096",
        "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4096 OMPI_COMM_WORLD_LOCAL_SIZE=4096",
        "PMI_RANK=0 PMI_SIZE=4096 MPI_LOCALNRANKS=4096",
        f"RANK=0 WORLD_SIZE=2 {SLURM_STEP} SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_CPUS_PER_TASK=1",
    ],
)
def test_local_ranks_share_the_cores(export, variables):
    if _core.get_default_thread_count(None) == 1:
        pytest.skip("there is only one core")
    export(variables)
    assert make_loader(shard=False).stats()["threads"] == 1
