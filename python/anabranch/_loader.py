"""`Loader`, which checks Python's arguments and leaves the rest to C++."""

import json
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from anabranch import _accelerate, _core, _lifetime, _lightning, _rank_check
from anabranch._arguments import choose, parameter_values, whole
from anabranch._epoch_iterator import EpochIterator
from anabranch._errors import CompileError, Error
from anabranch._feeder import Dataset
from anabranch._frameworks import converter
from anabranch._opening import Opened
from anabranch._pipeline import Pipeline
from anabranch._placement import Placement, PlacementResolver, get_process_group

Sampler = Callable[[int], Iterable[int]] | Iterable[int]


class Stats(dict[str, Any]):
    """What `Loader.stats` gives: a dict of plain values, which prints as a report."""

    def __init__(self, figures: Mapping[str, Any], report: str) -> None:
        super().__init__(figures)
        self._report = report

    def __str__(self) -> str:
        return self._report.rstrip()


class Loader(_accelerate.AccelerateInterface):
    """Batches of a pipeline over a source, made in the background. Each `for` is a new epoch.

    `source` is one of the package's, a dict of arrays, or any sequence or iterable.

    - Order: `shuffle`; `weights` with `num_samples`; or a `sampler`, which is an iterable of ids
      or a function of the epoch. `repeats` gives each sample that many times.
    - `last_batch`: "partial" gives each sample once. "drop" and "pad" give full batches, equally
      many on every rank, with substitutes for the samples that fail or are dropped.
    - Ranks: `shard="auto"` under any launcher, `shard=False`, or `rank` and `world_size`.
    - `on_error="skip"` logs bad samples and goes on, up to the fraction `max_skipped` of an epoch.
    - `framework` makes the outputs its tensors, and ragged outputs lists of them.
    - `memory_limit` bounds the bytes of the batches that are held or prefetched.
    - `cache` keeps that many bytes of decoded images, in `cache_memory`. `nvjpeg` is the share of
      JPEG files to decode on the GPU, with slightly different pixels. They replace a spec's own.
    - `one_stream` makes the arms of a branch take turns on the GPU, where they would overlap.
    - `profile` times each kernel, counts each arm and keeps a trace, at some cost in speed.
    """

    ids: Any = None
    """The ids of the samples in the last batch."""
    substitutes: list[int]
    """The rows of the last batch that are padding, or stand in for another sample."""
    skipped: list[tuple[int, str]]
    """The id and the message of each sample that has failed in the last pass, on this rank."""

    _native: _core.Loader
    _pickled_state: str | None = None
    """Set in an unpickled loader, which compiles only when it is used and knows its device."""

    def __init__(
        self,
        pipeline: Pipeline,
        source: Any,
        batch_size: int = 64,
        *,
        shuffle: bool = False,
        seed: int = 0,
        weights: Any = None,
        num_samples: int | None = None,
        sampler: Sampler | None = None,
        repeats: int = 1,
        last_batch: Literal["partial", "drop", "pad"] | None = None,
        shard: Literal["auto", False] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        max_skipped: float = 0.01,
        framework: Literal["torch", "jax", "numpy"] | None = None,
        parameters: Mapping[str, float] | None = None,
        device: Any = "auto",
        threads: int | None = None,
        prefetch: int = 3,
        memory_limit: float | None = None,
        cache: float | None = None,
        cache_memory: Literal["host", "device"] | None = None,
        nvjpeg: float | None = None,
        branches: Literal["auto", "split", "inline"] = "auto",
        one_stream: bool = False,
        profile: bool = False,
    ) -> None:
        self._arguments: dict[str, Any] = dict(locals())
        del self._arguments["self"]
        if not isinstance(pipeline, Pipeline):
            raise Error(
                f"a loader takes a pipeline, not {pipeline!r}\n"
                "  help: decorate the function with @ab.pipeline, or use ab.from_torchvision"
            )
        choose("on_error", on_error, "raise", "skip")
        choose("last_batch", last_batch, "partial", "drop", "pad", None)
        self._convert = None if framework is None else converter(framework)
        # JAX takes only a plain dict for a tree of arrays.
        self._plain_dicts = framework == "jax"
        self._resolver = PlacementResolver(shard, rank, world_size, device, threads)
        if self._pickled_state is None:
            self._resolver.resolve(is_provisional=True)  # fails before a large source is opened
        self._options = {
            "batch_size": whole("batch_size", batch_size, 1),
            "seed": whole("seed", seed, 0, 64),
            "shuffle": bool(shuffle),
            "weights": None if weights is None else _weights(weights),
            "num_samples": 0 if num_samples is None else whole("num_samples", num_samples, 1, 40),
            "sampler": None if sampler is None else _ids_by_epoch(sampler),
            "repeats": whole("repeats", repeats, 1),
            "last_batch": None if last_batch is None else _core.LastBatch[last_batch],
            "skip": on_error == "skip",
            "max_skipped": max_skipped,
            "memory_limit": 0
            if memory_limit is None
            else whole("memory_limit", int(memory_limit), 1, 63),
            "prefetch": whole("prefetch", prefetch, 1),
            "to_host": framework == "numpy",
            "profile": bool(profile),
        }
        self._opened = opened = Opened(source, pipeline)
        given = {"cache": cache, "cache_memory": cache_memory, "nvjpeg": nvjpeg}
        decode = json.dumps({key: value for key, value in given.items() if value is not None})
        self._execution = branches, bool(one_stream), _core.DecodeOptions(opened.spec.text, decode)
        self.batch_size, self._last_batch = batch_size, last_batch
        self.substitutes, self.skipped = [], []
        self._outputs, self._logs = opened.spec.outputs, on_error == "skip"
        self._is_stream = opened.is_stream
        self._parameters = parameter_values(parameters)
        self._key = _rank_check.make_loader_key(getattr(pipeline, "__name__", "spec"))
        self._process = os.getpid()
        self._group_at_opening = get_process_group()
        self._configuration: tuple[Placement, bool] | None = None
        self._has_checked_ranks = False
        # Under a caller that reads ahead: the state without the batch that it holds, and the same
        # while that batch is its iterator's first. It may then start over without using the batch.
        self._lagging_state: str | None = None
        self._unused_read_ahead: str | None = None
        self._unstarted_iterators: weakref.WeakSet[EpochIterator] = weakref.WeakSet()
        self._workers = _lifetime.Workers(None, opened.exchange)
        _lifetime.watch(self, self._workers)
        if self._pickled_state is not None:
            return
        native = self._get_native(is_provisional=True)
        if last_batch == "drop" and not self._is_stream and sampler is None and native.size() == 0:
            warnings.warn(
                "an epoch is shorter than one step, so last_batch='drop' gives no batches",
                stacklevel=2,
            )

    def _get_native(self, *, is_provisional: bool = False) -> _core.Loader:
        """Returns the C++ loader, which is built again if the ranks have become known since."""
        if self._workers.is_closed:
            raise Error("the loader is closed")
        if os.getpid() != self._process and self._configuration:
            return self._native  # It reports the fork.
        placement = self._resolver.resolve(is_provisional=is_provisional)
        # `gather_for_metrics` cuts the padding off the end of the ranks' concatenated batches.
        contiguous_padding = (
            self._last_batch == "pad"
            and placement.shard[1] > 1
            and _accelerate.get_gradient_state() is not None
        )
        if self._configuration != (placement, contiguous_padding):
            self._build_native(placement, contiguous_padding)
        return self._native

    def _build_native(self, placement: Placement, contiguous_padding: bool) -> None:
        world_size = placement.shard[1]
        if world_size > 1 and getattr(self._arguments["sampler"], "num_replicas", 1) > 1:
            raise Error(
                "the sampler already gives this rank's share, which the loader would divide again\n"
                "  help: use shuffle=True in its place, or pass shard=False"
            )
        opened = self._opened
        options = _core.LoaderOptions(
            **self._options, shard=placement.shard, contiguous_padding=contiguous_padding
        )
        native = _core.Loader(
            opened.program,
            opened.handle,
            options,
            placement.device,
            placement.thread_count,
            *self._execution,
        )
        native.set_parameters(self._parameters)
        if state := self._get_next_pass_state():
            native.load_state_dict(state)
        self._workers.replace_loader(native)
        self._native, self._configuration = native, (placement, contiguous_padding)
        if placement.group != self._group_at_opening:
            opened.restart_stream()
            self._group_at_opening = placement.group
        opened.serve((self._arguments["prefetch"] + 2) * self.batch_size * world_size)

    def _get_next_pass_state(self) -> str | None:
        return self._native.get_next_pass_state() if self._configuration else self._pickled_state

    def _get_placement(self, *, is_provisional: bool = False) -> Placement:
        if not self._workers.is_closed:
            self._get_native(is_provisional=is_provisional)
        return self._configuration[0] if self._configuration else self._resolver.resolve()

    def _check_ranks_once(self) -> None:
        group = get_process_group()
        if self._has_checked_ranks or group != self._get_placement().shard:
            return
        state = json.loads(self._native.get_next_pass_state())
        description = state | {
            "seed": int(state["seed"], 16),
            "batch_size": int(self.batch_size),
            "last_batch": self._last_batch,
            "items": self._opened.get_item_digests(),
        }
        _rank_check.check_ranks_agree(self._key, description, self._opened.describe_item_difference)
        self._has_checked_ranks = True

    @property
    def rank(self) -> int:
        return self._get_placement().shard[0]

    @property
    def world_size(self) -> int:
        return self._get_placement().shard[1]

    @property
    def device(self) -> str:
        """Where the pipeline runs, such as "cuda:0" or "cpu"."""
        return self._get_placement(is_provisional=True).device

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        if self._is_stream:
            raise TypeError("a loader over an iterable has no len()")
        return self._get_native().size()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        fit_epoch = _lightning.find_fit_epoch() if self._is_stream else None
        if fit_epoch is not None and self._unused_read_ahead:
            self.load_state_dict(json.loads(self._unused_read_ahead))
        # A state from an epoch's last step is ahead of the epoch that Lightning has restored.
        if fit_epoch is not None and fit_epoch > self.epoch:
            self.set_epoch(fit_epoch)
        iterator = EpochIterator(self, is_read_ahead=fit_epoch is not None)
        self._unstarted_iterators.add(iterator)
        return iterator

    @property
    def sampler(self) -> _lightning.EpochSampler:
        """For trainers. Its `set_epoch` also moves the iterators that have given no batch yet."""
        return _lightning.EpochSampler(self._announce_epoch)

    def _announce_epoch(self, epoch: int) -> None:
        fit_epoch = _lightning.find_fit_epoch()
        if self._is_stream and fit_epoch is not None:
            return  # `__iter__` sets the epoch, since Lightning may hold its first batch already.
        self.set_epoch(epoch if fit_epoch is None else fit_epoch)
        for iterator in self._unstarted_iterators:
            iterator.restart()

    @property
    def batch_sampler(self) -> _accelerate.StepView:
        """For trainers. Its length is the number of steps."""
        return _accelerate.StepView(self.__len__, self._start_at_step, self._is_stream)

    @property
    def dataset(self) -> _accelerate.StepView:
        """For trainers. Its length is the number of samples in the source."""
        return _accelerate.StepView(self._count_samples, self._start_at_step, self._is_stream)

    def _count_samples(self) -> int:
        if self._is_stream:
            raise TypeError("an iterable has no len()")
        return len(self._opened.handle)

    def _start_at_step(self, step: int) -> Iterator[Any]:
        """Starts the next epoch at `step`, unless a loaded state has a position in it already."""
        state = json.loads(self._get_native().get_next_pass_state())
        if state["position"] == 0:
            self.load_state_dict(state | {"position": step * self.batch_size * self.world_size})
        return iter(self)

    @property
    def epoch(self) -> int:
        """The epoch that the next `for` will be."""
        return self._get_native(is_provisional=True).epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next epoch. A loaded state in that epoch keeps its position."""
        self._get_native(is_provisional=True).set_epoch(whole("epoch", epoch, 0, 32))
        self._lagging_state = self._unused_read_ahead = None

    def set_parameters(
        self, parameters: Mapping[str, float] | None = None, /, **more: float
    ) -> None:
        """Changes run-time parameters, from the next batch returned."""
        changes = parameter_values({**(parameters or {}), **more})
        self._get_native(is_provisional=True).set_parameters(changes)
        self._parameters |= changes

    def state_dict(self) -> dict[str, Any]:
        """How far the batches returned have got. It is the same on every rank."""
        native = self._get_native(is_provisional=True)
        state = dict(json.loads(self._lagging_state or native.state_dict()))
        if not self._is_stream and (digests := self._opened.get_item_digests()):
            state["items"] = dict(sorted(digests.items()))
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `for` go on from there, at any world size and batch size."""
        native = self._get_native(is_provisional=True)
        digests = state.get("items", {})
        if not isinstance(digests, Mapping):
            raise Error(f"the loader's state: items: expected a dict, not {digests!r:.60}")
        is_comparable = not self._is_stream and state.get("samples") == self._count_samples()
        if is_comparable and (difference := self._opened.describe_item_difference(digests)):
            raise Error(
                f"the loader's state: it is of another data set: {difference}\n"
                "  help: set_epoch starts an epoch on this one"
            )
        try:
            native.load_state_dict(json.dumps(dict(state), default=int))
        except CompileError as error:
            raise Error(str(error)) from None
        self._lagging_state = self._unused_read_ahead = None

    def stats(self) -> Stats:
        """Throughput, where the time went and whether the caller waited, since the last reset."""
        figures, report = self._get_native(is_provisional=True).stats()
        return Stats(json.loads(figures), report)

    def reset_stats(self) -> None:
        """Starts the counts, the times and the trace afresh, as after warming up."""
        self._get_native(is_provisional=True).reset_stats()

    def write_trace(self, file: str | os.PathLike[str]) -> None:
        """Writes the latest events of a loader that profiles, for Perfetto or Chrome."""
        self._get_native(is_provisional=True).write_trace(os.path.expanduser(file))

    def close(self) -> None:
        """Stops the threads now, not when the loader is collected. Batches stay valid."""
        self._workers.close()

    def __reduce__(self) -> Any:
        """The copy has the same arguments, parameters and next epoch, and finds its own rank."""
        source = self._arguments["source"]
        if isinstance(source.data if isinstance(source, Dataset) else source, Iterator):
            raise TypeError("a loader over an iterator cannot be pickled; make one in each process")
        arguments = self._arguments | {"parameters": self._parameters}
        return _unpickle_loader, (arguments, self._get_next_pass_state())


def _unpickle_loader(arguments: Mapping[str, Any], state: str) -> Loader:
    loader = Loader.__new__(Loader)
    loader._pickled_state = state
    Loader.__init__(loader, **arguments)
    return loader


def _weights(weights: Any) -> Any:
    array = np.ascontiguousarray(np.asarray(weights), np.float64)
    if array.ndim != 1 or array.size == 0:
        raise Error("weights must have one number for each sample")
    return array


def _ids_by_epoch(sampler: Sampler) -> Callable[[int], Any]:
    if isinstance(sampler, Iterator):
        raise Error(
            "the sampler is an iterator, which would last for one epoch\n"
            "  help: pass a list, or a function of the epoch"
        )

    def ids(epoch: int) -> Any:
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        try:
            given = sampler if isinstance(sampler, Iterable) else sampler(epoch)
        except StopIteration as error:  # A `for` loop could take it for the end of the epoch.
            raise Error("the sampler raised StopIteration") from error
        array = np.asarray(given if hasattr(given, "__array__") else list(given))
        if array.ndim != 1 or (array.size > 0 and array.dtype.kind not in "iu"):
            raise Error("a sampler must give integer ids, one at a time")
        return np.ascontiguousarray(array, np.int64)

    return ids
