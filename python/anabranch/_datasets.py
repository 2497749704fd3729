"""The sources that C++ reads from files. Each is the "source" of a spec, opened."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from anabranch import _core
from anabranch._errors import CompileError, Error

Path = str | os.PathLike[str]
Columns = Mapping[str, str | Mapping[str, str | Sequence[str]]]


class Source:
    """Samples with the ids 0 to `len(source) - 1`. `spec` is its form for `Pipeline.to_json`."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec = {key: value for key, value in spec.items() if value is not None}
        try:
            self._handle = _core.open_source(json.dumps(self.spec), type(self).__name__)
        except CompileError as error:
            raise Error(str(error)) from None

    def __len__(self) -> int:
        return len(self._handle)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} samples with {self._handle.fields}>"

    def __getstate__(self) -> dict[str, Any]:
        return self.spec

    def __setstate__(self, spec: dict[str, Any]) -> None:
        Source.__init__(self, spec)

    @property
    def classes(self) -> list[str]:
        """The name of each label, if the data has names."""
        return list(self._handle.classes)

    def describe(self, sample_id: int) -> str:
        """Where a sample comes from: its file, or its line."""
        return self._handle.describe(sample_id)

    def read(self, ids: Iterable[int], fields: Iterable[str] | None = None) -> dict[str, Any]:
        """Some samples, as `Pipeline.run` takes them. By default it reads every field."""
        offered = self._handle.fields
        names = {field.name for field in offered} if fields is None else set(fields)
        wanted = [field for field in offered if field.name.removesuffix("?") in names]
        if unknown := names.difference(field.name for field in wanted):
            raise Error(f"there is no field {min(unknown)!r} among {offered}")
        return dict(self._handle.read([int(i) for i in ids], wanted))


def _absolute(path: Path | None) -> str | None:
    return None if path is None else os.path.join(os.getcwd(), os.path.expanduser(path))


class ImageFolder(Source):
    """The fields `image` (a file's bytes) and `label`, numbered as torchvision does."""

    def __init__(self, root: Path) -> None:
        super().__init__({"kind": "image_folder", "root": _absolute(root)})


class CSV(Source):
    """A manifest with a header. An empty cell is absent.

    `columns` gives each field's type: "file", "text", "hex", a dtype, or a tensor such as
    "float32[?,4]". `{"type": ..., "from": header}` renames. Files are relative to `root`, which is
    the manifest's folder by default.
    """

    def __init__(
        self,
        path: Path,
        columns: Columns,
        *,
        root: Path | None = None,
        decimal: Literal[".", ","] | None = None,
    ) -> None:
        places = {"path": _absolute(path), "root": _absolute(root)}
        super().__init__({"kind": "csv", **places, "columns": dict(columns), "decimal": decimal})


class JSONLines(Source):
    """A manifest with an object on each line. `columns` and `root` are as for `CSV`."""

    def __init__(self, path: Path, columns: Columns, *, root: Path | None = None) -> None:
        places = {"path": _absolute(path), "root": _absolute(root)}
        super().__init__({"kind": "jsonl", **places, "columns": dict(columns)})


class WebDataset(Source):
    """Uncompressed tar shards, named by patterns such as "train-{0000..0099}.tar".

    The fields are `image` (.jpg, .jpeg, .png or .webp) and `label` (.cls), unless `columns`
    declares others as for `CSV`, with extensions under "from".
    """

    def __init__(
        self, shards: Path | Iterable[Path], columns: Columns | None = None, *, root: Path = ""
    ) -> None:
        patterns = [shards] if isinstance(shards, str | os.PathLike) else shards
        names = [os.path.expanduser(pattern) for pattern in patterns]
        declared = None if columns is None else dict(columns)
        super().__init__(
            {"kind": "webdataset", "root": _absolute(root), "shards": names, "columns": declared}
        )


class COCO(Source):
    """The images of a COCO annotation file, with a row for each instance in them.

    The fields are `image`, `image_id`, `height`, `width`, `boxes` (xyxy), `labels`, `iscrowd`,
    `area`, `masks` and `keypoints`, and `flip_pairs` if the categories name left and right
    keypoints. `root` holds the images. With `labels="index"`, the categories are numbered from 0.
    """

    def __init__(
        self,
        root: Path,
        annotations: Path,
        *,
        labels: Literal["category_id", "index"] = "category_id",
    ) -> None:
        places = {"root": _absolute(root), "annotations": _absolute(annotations)}
        super().__init__({"kind": "coco", **places, "labels": labels})


class NpyColumns(Source):
    """A memory-mapped .npy file for each field, with the samples along its first axis."""

    def __init__(self, columns: Mapping[str, Path], *, root: Path = "") -> None:
        files = {name: os.path.expanduser(path) for name, path in columns.items()}
        super().__init__({"kind": "npy", "root": _absolute(root), "columns": files})
