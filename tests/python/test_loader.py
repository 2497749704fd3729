"""Epochs, ranks, resuming and bad samples."""

import collections
import itertools
import json
import logging
import pickle
import random

import anabranch as ab
import numpy as np
import pytest
import torch
from torch.testing._internal.distributed.fake_pg import FakeStore

from harness import decode, noise, write_pictures


@ab.pipeline
def tagged(x, sample_id):
    if x < 0:
        ab.drop()
    return {"id": sample_id, "draw": ab.randint(0, 2**31 - 1)}


@ab.pipeline
def decoded(image, sample_id):
    return {"image": ab.decode_image(image), "id": sample_id}


def load(size, batch_size, dropped=(), pipeline=tagged, **options):
    x = np.ones(size, "int32")
    x[list(dropped)] = -1
    options = {"device": "reference", "framework": "numpy", **options}
    return ab.Loader(pipeline, {"x": x}, batch_size, **options)


def ids(batches):
    return [int(i) for batch in batches for i in batch["id"]]


def pairs(batches):
    return [
        pair for b in batches for pair in zip(b["id"].tolist(), b["draw"].tolist(), strict=True)
    ]


def ranks(world_size, *args, **options):
    return [load(*args, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def undeal(shares):
    """The epoch's order, from what each rank saw."""
    return [x for turn in itertools.zip_longest(*shares) for x in turn if x is not None]


@pytest.mark.parametrize("size", [1, 2, 3, 25, 255, 256, 257, 5000])
def test_a_shuffle_is_a_permutation(size):
    assert sorted(ids(load(size, 1000, shuffle=True))) == list(range(size))


def test_every_order_is_equally_likely():
    loader = load(4, 4, shuffle=True)
    counts = collections.Counter(tuple(ids(loader)) for _ in range(1200))
    assert len(counts) == 24
    assert sum((count - 50) ** 2 / 50 for count in counts.values()) < 50  # chi-squared, p = 0.001


def test_a_shuffle_leaves_no_trace_of_neighbours():
    order = np.array(ids(load(20_000, 5000, shuffle=True)))
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.03
    for lag in (1, 2, 128, 256):
        assert abs(np.corrcoef(order[lag:], order[:-lag])[0, 1]) < 0.03


def test_each_loop_is_an_epoch_and_a_peek_is_not():
    epochs = [pairs(loader) for loader in [load(10, 3, shuffle=True)] * 4]
    assert len({draw for epoch in epochs for _, draw in epoch}) == 40
    assert len({tuple(i for i, _ in epoch) for epoch in epochs}) == 4

    loader = load(10, 3, shuffle=True)
    assert pairs([next(iter(loader))]) == epochs[0][:3]
    seen = []
    for batch in loader:
        seen += pairs([batch])
        next(iter(loader))
    assert seen == epochs[0]
    assert pairs(itertools.islice(loader, 2)) == epochs[1][:6]
    assert pairs(loader) == epochs[2]
    loader.set_epoch(1)
    assert pairs(loader) == epochs[1]
    assert pairs(load(10, 3, shuffle=True, seed=1)) != epochs[0]


def test_only_the_first_iterator_is_a_peek():
    first_batches = [pairs(loader)[:3] for loader in [load(10, 3, shuffle=True)] * 3]
    loader = load(10, 3, shuffle=True)
    iter(loader)
    peeks = [pairs([next(iter(loader))]) for _ in range(4)]
    assert peeks == [first_batches[0], *first_batches]
    assert all(pairs([a]) == pairs([b]) for a, b in zip(loader, loader, strict=True))


@pytest.mark.parametrize(("size", "last_batch"), [(4, "partial"), (7, "drop"), (3, "pad")])
def test_a_batch_that_ends_the_epoch_is_not_a_peek(size, last_batch):
    loader = load(size, 4, last_batch=last_batch)
    next(iter(loader))
    assert loader.epoch == 1


def test_stop_iteration_in_user_code_does_not_end_the_epoch():
    def raise_stop_iteration(_):
        raise StopIteration

    @ab.pipeline
    def call_back(x):
        return ab.host_callback(raise_stop_iteration, x, dtype="int64")

    with pytest.raises(RuntimeError, match=r"the host callback .* raised StopIteration"):
        list(load(4, 2, pipeline=call_back))
    with pytest.raises(ab.Error, match="the sampler raised StopIteration"):
        list(load(4, 2, sampler=raise_stop_iteration))


def test_a_pickled_loader_keeps_its_position_and_parameters():
    loader = ab.Loader(scaled, {"x": ROWS}, 4, shuffle=True, device="reference")
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    loader.set_parameters(gain=3)
    copy = pickle.loads(pickle.dumps(loader))
    assert [batch["y"].tolist() for batch in copy] == [batch["y"].tolist() for batch in loader]
    with pytest.raises(TypeError, match="over an iterator cannot be pickled"):
        pickle.dumps(ab.Loader(tagged, iter(range(9)), device="reference"))


def test_the_state_follows_the_running_loop():
    loader = load(40, 4)
    batches = iter(loader)
    loader.set_epoch(0)
    for step, _ in enumerate(batches, 1):
        assert loader.state_dict()["position"] == 4 * step
    for step, _ in enumerate(loader, 1):
        next(iter(loader))
        assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (0, 4 * step)
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (1, 0)


def test_a_loader_draws_what_run_draws():
    alone = tagged.run({"x": np.ones(9, "int32")}, seed=5, epoch=2, device="reference")
    loader = load(9, 4, shuffle=True, seed=5)
    loader.set_epoch(2)
    assert sorted(pairs(loader)) == pairs([alone])


@pytest.mark.parametrize("size", [25, 3, 24])
@pytest.mark.parametrize("order", [{}, {"shuffle": True}, {"shuffle": True, "repeats": 3}], ids=str)
def test_four_ranks_share_one_order(size, order):
    whole = pairs(load(size, 7, **order))
    for last_batch in ("partial", "drop", "pad"):
        if last_batch == "drop" and len(whole) < 24:
            with pytest.warns(UserWarning, match="gives no batches"):
                loaders = ranks(4, size, 6, last_batch=last_batch, **order)
        else:
            loaders = ranks(4, size, 6, last_batch=last_batch, **order)
        shares = [list(loader) for loader in loaders]
        assert [len(loader) for loader in loaders] == [len(share) for share in shares]
        seen = undeal(map(pairs, shares))
        sizes = {len(batch["id"]) for share in shares for batch in share}
        if last_batch == "partial":
            assert seen == whole
            assert 0 not in sizes
            continue
        steps = len(whole) // 24 if last_batch == "drop" else -(-len(whole) // 24)
        assert [len(share) for share in shares] == [steps] * 4
        assert sizes <= {6}
        assert seen[: len(whole)] == whole[: steps * 24]
        assert len(set(seen)) == len(seen)


@pytest.mark.parametrize("last_batch", ["partial", "drop", "pad"])
def test_a_rank_whose_samples_are_all_dropped(last_batch):
    shares = [list(x) for x in ranks(4, 25, 6, dropped=range(1, 25, 4), last_batch=last_batch)]
    assert all(i % 4 != 1 for share in shares for i in ids(share))
    sizes = [[len(batch["id"]) for batch in share] for share in shares]
    expected = {"partial": [[6, 1], [], [6], [6]], "drop": [[6]] * 4, "pad": [[6, 6]] * 4}
    assert sizes == expected[last_batch]


def test_substitutes_depend_on_the_position_and_are_reported(target):
    dropped = [2, 3, 11]
    loader = load(14, 4, dropped, last_batch="pad", device=target)
    whole, marked = [], []
    for batch in loader:
        marked += [len(whole) + row for row in loader.substitutes]
        assert loader.ids.tolist() == batch.ids.tolist() == ids([batch])
        whole += pairs([batch])
    assert marked == [*dropped, 14, 15]
    assert undeal(map(pairs, ranks(2, 14, 8, dropped, last_batch="pad"))) == whole


def test_a_batch_that_cannot_be_filled_is_an_error():
    assert list(load(5, 4, range(5))) == []
    with pytest.raises(ab.Error, match="substitutes in a row failed or were dropped"):
        list(load(100, 100, range(100), last_batch="drop"))


def test_collate_draws_by_the_first_position():
    def stamp(id):
        return {"id": id, "draw": id * 0 + ab.randint(0, 2**31 - 1)}

    @ab.pipeline(collate=stamp)
    def stamped(x, sample_id):
        return {"id": sample_id}

    loaders = ranks(2, 8, 2, pipeline=stamped, last_batch="drop", sampler=[0] * 8)
    draws = [set(batch["draw"].tolist()) for loader in loaders for batch in loader]
    assert [len(batch) for batch in draws] == [1] * 4
    assert len(set.union(*draws)) == 4


def test_weights_and_repeats_draw_afresh():
    weights = np.array([0, 1, 3, 0, 4, 0])
    seen = pairs(load(6, 1000, weights=weights, num_samples=4000, repeats=2))
    assert len(set(seen)) == 8000
    drawn = np.array([i for i, _ in seen]).reshape(-1, 2)
    assert (drawn[:, 0] == drawn[:, 1]).all()
    shares = np.bincount(drawn[:, 0], minlength=6) / 4000
    assert shares == pytest.approx(weights / 8, abs=0.03)
    assert not shares[weights == 0].any()


def test_samplers_of_pytorch_and_functions():
    sampler = torch.utils.data.DistributedSampler(range(10), num_replicas=2, rank=1)
    loader = load(10, 2, sampler=sampler)
    epochs = [ids(loader), ids(loader)]
    for epoch, seen in enumerate(epochs):
        sampler.set_epoch(epoch)
        assert seen == list(sampler)
    loader = load(10, 2, sampler=lambda epoch: [7] * (epoch + 3))
    assert (len(loader), len(set(pairs(loader))), len(ids(loader))) == (2, 3, 4)


@pytest.mark.parametrize(
    "order",
    [{"shuffle": True, "repeats": 2}, {"weights": range(23), "num_samples": 46}],
    ids=["shuffle", "weights"],
)
@pytest.mark.parametrize("taken", [0, 1, 3, 4])
def test_resuming_at_another_world_size_repeats_and_loses_nothing(order, taken):
    options = {"last_batch": "partial", **order}
    unbroken = load(23, 5, seed=9, **options)
    epochs = [pairs(unbroken) for _ in range(3)]
    before, states = [], []
    for loader in ranks(3, 23, 4, seed=9, **options):
        list(loader)
        before.append(pairs(itertools.islice(loader, taken)))
        states.append(json.dumps(loader.state_dict()))
    assert len(set(states)) == 1
    resumed = ranks(2, 23, 3, **options)
    for loader in resumed:
        loader.load_state_dict(json.loads(states[0]))
        loader.set_epoch(1)
    assert undeal(before) + undeal(map(pairs, resumed)) == epochs[1]
    assert undeal(map(pairs, resumed)) == epochs[2]


def test_a_stored_state_keeps_its_meaning():
    """As version 1 wrote it. If this fails, checkpoints no longer resume where they stopped."""
    state = {"version": 1, "epoch": 3, "position": 4, "seed": "8000000000000005", "samples": 10}
    state |= {"data": "977431dfc0f64978", "order": "3a20f67fd6abb44e"}
    loader = load(10, 4, shuffle=True)
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert ids(loader) == [7, 6, 3, 4, 1, 0]
    loader = load(10, 4, weights=range(10), last_batch="pad")
    loader.load_state_dict(state | {"order": "87a297e24f22ff60"})
    assert ids(loader) == [9, 2, 8, 8, 1, 9, 8, 5]


def test_a_state_of_other_data_is_refused():
    loader = load(10, 4, shuffle=True)
    next(iter(loader))
    state = loader.state_dict()
    for other, changes, message in [
        (load(11, 4, shuffle=True), {}, "another data set, with 10 samples, not 11"),
        (load(10, 4, [3], shuffle=True), {}, "another data set, with other samples"),
        (load(10, 4), {}, "in another order"),
        (loader, {"version": 2}, "this release reads up to version 1"),
        (loader, {"position": -1}, "position: expected a whole number"),
    ]:
        with pytest.raises(ab.Error, match=message):
            other.load_state_dict(state | changes)


class NoisyDataset:
    """The field `x` identifies a sample, unless it is random too."""

    def __init__(self, start=0, is_x_random=False):
        self.start = start
        self.is_x_random = is_x_random

    def __len__(self):
        return 100

    def __getitem__(self, index):
        x = random.random() if self.is_x_random else float(self.start + index)
        return {"x": x, "noise": random.random()}


def test_a_state_of_another_python_data_set_is_refused():
    @ab.pipeline
    def add(x, noise):
        return x + noise

    def make_loader(data):
        return ab.Loader(add, data, 10, device="reference")

    def make_fold(index):
        indices = [i for i in range(100) if i // 20 != index]
        return torch.utils.data.Subset(NoisyDataset(is_x_random=True), indices)

    for make_data, message in [
        (NoisyDataset, "field 'x' differ"),
        (make_fold, "different indices"),
    ]:
        loader = make_loader(make_data(0))
        next(iter(loader))
        state = json.loads(json.dumps(loader.state_dict()))
        same = make_loader(make_data(0))
        same.load_state_dict(state)
        assert same.state_dict() == state
        other = make_loader(make_data(1))
        with pytest.raises(ab.Error, match=f"another data set: .*{message}"):
            other.load_state_dict(state)
        del state["items"]  # as earlier releases wrote it
        other.load_state_dict(state)
        assert other.state_dict()["position"] == 10


def test_sharding_is_never_silent(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ab.Error, match="rank 1 of 2, so the loader must be told how to shard"):
        load(6, 2)
    with pytest.raises(ab.Error, match="last_batch must be chosen"):
        load(6, 2, shard="auto")
    assert ids(load(6, 2, shard="auto", last_batch="partial")) == [1, 3, 5]
    assert ids(load(6, 2, shard=False)) == list(range(6))
    sampler = torch.utils.data.DistributedSampler(range(6), num_replicas=2, rank=1)
    with pytest.raises(ab.Error, match="would divide again"):
        load(6, 2, shard="auto", last_batch="partial", sampler=sampler)


def test_a_process_group_counts_without_any_variables():
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=2, world_size=3)
    try:
        with pytest.raises(ab.Error, match="3 ranks, so the loader must be told how to shard"):
            load(6, 2)
        assert ids(load(6, 2, shard="auto", last_batch="partial")) == [2, 5]
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 2, "world_size": 2}, "no rank 2 in a world of 2"),
        ({"rank": 0}, "both rank and world_size"),
        ({"weights": [1, 2]}, "2 weights for 4 samples"),
        ({"weights": [1, -1, 1, 1]}, "the weight of sample 1 is -1"),
        ({"weights": [0] * 4}, "add up to 0"),
        ({"sampler": [4]}, "the sampler gave the id 4"),
        ({"sampler": [[0, 1]]}, "integer ids, one at a time"),
        ({"sampler": [0], "shuffle": True}, "excludes shuffle"),
        ({"max_skipped": 5}, "a fraction of the epoch"),
        ({"last_batch": "full"}, "last_batch must be"),
        ({"repeats": 0}, "repeats must be"),
        ({"parameters": {"size": 1}}, "no parameter 'size'"),
        ({"cache_memory": "disk"}, "must be 'host' or 'device'"),
        ({"nvjpeg": True}, "nvJPEG needs a CUDA device"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ab.Error, match=message):
        list(load(4, 2, **options))


@pytest.fixture
def photos(tmp_path):
    """25 files, of which number 5 is corrupt."""
    write_pictures(tmp_path, [noise(8, 8 + i) for i in range(25)])
    (tmp_path / "00005.jpg").write_bytes(b"not an image")
    return tmp_path


def test_the_loader_goes_on_after_an_error(photos):
    loader = ab.Loader(decoded, ab.ImageFolder(photos), 4, device="cpu")
    batches = iter(loader)
    seen = ids([next(batches)])
    (photos / "00023.jpg").unlink()
    with pytest.raises(ab.SampleError, match=r"00005\.jpg: "):
        next(batches)
    seen += ids(itertools.islice(batches, 4))
    with pytest.raises(ab.SampleError, match=r"00023\.jpg: cannot be read"):
        next(batches)
    assert seen + ids(batches) == [i for i in range(25) if i not in (5, 23)]


@pytest.mark.parametrize("last_batch", ["partial", "drop", "pad"])
def test_one_corrupt_file_on_four_ranks(photos, last_batch, caplog):
    options = {"on_error": "skip", "max_skipped": 0.04, "last_batch": last_batch, "device": "cpu"}
    source = ab.ImageFolder(photos)
    loaders = [ab.Loader(decoded, source, 6, rank=r, world_size=4, **options) for r in range(4)]
    with caplog.at_level(logging.WARNING, "anabranch"):
        shares = [list(loader) for loader in loaders]
    assert [[i for i, _ in loader.skipped] for loader in loaders] == [[], [5], [], []]
    assert ["00005.jpg" in record.message for record in caplog.records] == [True]
    sizes = [[len(batch["id"]) for batch in share] for share in shares]
    expected = {"partial": [[6, 1], [5], [6], [6]], "drop": [[6]] * 4, "pad": [[6, 6]] * 4}
    assert sizes == expected[last_batch]
    for batch in shares[1]:
        for i, image in zip(batch["id"], batch["image"], strict=True):
            assert np.array_equal(image, decode(source.describe(i)))


def test_a_cache_changes_no_pixel(photos, target):
    options = {"sampler": [3, 1, 3], "cache": 1e6, "cache_memory": "device", "device": target}
    loader = ab.Loader(decoded, ab.ImageFolder(photos), 2, **options)
    for batch in [*loader, *loader]:
        assert np.array_equal(batch["image"][0], decode(photos / "00003.jpg"))


def test_a_step_that_is_tried_again_reports_new_failures():
    @ab.pipeline
    def picky(sample_id):
        assert sample_id != ab.parameter("bad", 1)
        return {"id": sample_id}

    loader = load(4, 4, pipeline=picky)
    batches = iter(loader)
    for bad in (1, 2):
        loader.set_parameters(bad=bad)
        with pytest.raises(ab.SampleError, match=f"sample {bad}"):
            next(batches)
    assert ids(batches) == [0, 1, 3]


def test_too_many_skipped_is_an_error(photos):
    with pytest.raises(ab.SampleError, match=r"(?s)too many samples failed: 1.*00005\.jpg"):
        list(ab.Loader(decoded, ab.ImageFolder(photos), 4, on_error="skip", device="cpu"))


@ab.pipeline
def scaled(x):
    return {"y": x * ab.parameter("gain", 1) + ab.parameter("bias", 0)}


ROWS = np.arange(64 * 50, dtype="int32").reshape(64, 50)


def test_a_parameter_applies_to_the_next_batch_and_held_batches_stay(target):
    loader = ab.Loader(scaled, {"x": ROWS}, 4, device=target, parameters={"bias": 3})
    held = []
    for step, batch in enumerate(loader):
        held.append(batch["y"][1:] if target != "cuda" else batch["y"])
        loader.set_parameters(gain=(step + 1) // 2 + 1)
    list(loader)
    del loader
    for step, rows in enumerate(held):
        expected = ROWS[4 * step : 4 * step + 4] * (step // 2 + 1) + 3
        assert np.array_equal(np.asarray(rows), expected[-len(rows) :])


def test_held_batches_count_against_the_memory_limit():
    loader = ab.Loader(scaled, {"x": ROWS}, 4, device="cpu", memory_limit=3 * 4 * 50 * 4)
    assert sum(1 for _ in loader) == 16
    batches = iter(loader)
    held = [next(batches) for _ in range(3)]
    with pytest.raises(ab.Error, match="more than the memory_limit of 2400"):
        next(batches)
    held.clear()
    assert np.array_equal(next(batches)["y"], ROWS[12:16])


def test_torch_gets_tensors_and_lists_of_them(photos):
    loader = ab.Loader(decoded, ab.ImageFolder(photos), 3, framework="torch", device="cpu")
    batch = next(iter(loader))
    assert torch.equal(batch["id"], torch.arange(3))
    assert torch.equal(batch["image"][2], torch.from_numpy(decode(photos / "00002.jpg")))


def test_jax_gets_a_tree_of_arrays():
    jax = pytest.importorskip("jax")
    batch = next(iter(ab.Loader(scaled, {"x": ROWS}, 4, framework="jax", device="cpu")))
    assert jax.jit(lambda tree: tree["y"].sum())(batch) == ROWS[:4].sum()


def test_jax_never_wraps_int64():
    pytest.importorskip("jax")
    loader = ab.Loader(scaled, {"x": np.array([7, 2**40])}, 1, framework="jax", device="reference")
    batches = iter(loader)
    assert next(batches)["y"].tolist() == [7]
    with pytest.raises(ab.Error, match=f"JAX would change the int64 value {2**40}"):
        next(batches)
