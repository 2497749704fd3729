"""The pipeline that a torchvision transform becomes."""

from collections.abc import Mapping
from typing import Any, Literal

from anabranch import _torchvision, ops
from anabranch._arguments import choose
from anabranch._errors import Error
from anabranch._language import check
from anabranch._pipeline import Function, Pipeline


class Converted(Pipeline):
    """Runs on the fields of a source. Called, it takes and gives what the transform did."""

    _default_fields = ("image", "label")

    def __init__(self, steps: _torchvision.Chain, collate: Function | None) -> None:
        def converted(
            image: Any,
            label: Any = None,
            boxes: Any = None,
            labels: Any = None,
            iscrowd: Any = None,
        ) -> Any:
            if image.ndim == 1:
                image = ops.decode_image(image)
            elif image.ndim == 2:
                image = image[..., None]
            return _outputs(steps, image, label, *_remove_crowds(boxes, labels, iscrowd))

        super().__init__(converted, collate=collate)
        self._steps = steps

    def __reduce__(self) -> Any:
        return Converted, (self._steps, self._collate)

    def _as_helper(self) -> Function:
        return lambda first, *rest: self._steps((first, *rest) if rest else first)


def _remove_crowds(boxes: Any, labels: Any, iscrowd: Any) -> tuple[Any, Any]:
    """A crowd region covers many objects, so its box is not a training target."""
    if boxes is None or iscrowd is None:
        return boxes, labels
    is_single = iscrowd == 0
    return ops.compress(is_single, boxes), None if labels is None else ops.compress(
        is_single, labels
    )


def _outputs(steps: Function, image: Any, label: Any, boxes: Any, labels: Any) -> dict[str, Any]:
    """This is not traced, so None is a field that the source lacks."""
    if label is not None:
        check(
            label.ndim < 2,
            "'label' would not move with the image; give an ab.Mask to the converted transform, "
            "in a pipeline of your own",
        )
    if boxes is None:
        image = steps(image)
    else:
        fields = {} if labels is None else {"labels": labels}
        image, boxes = steps((image, ops.Boxes(boxes, **fields)))
        labels = None if labels is None else boxes["labels"]
    outputs = {"image": image, "label": label, "boxes": boxes, "labels": labels}
    return {name: x for name, x in outputs.items() if x is not None}


def from_torchvision(
    transform: Any,
    *,
    layout: Literal["chw", "hwc"] | None = None,
    custom: Mapping[Any, Function] | None = None,
    collate: Function | None = None,
) -> Pipeline:
    """Converts a torchvision transform, or raises an error that names each part that it cannot.

    The result is a pipeline of the field `image`, which it decodes if need be, and of any of
    `label`, `boxes` and `labels`. It removes the boxes that a field `iscrowd` marks. In another
    pipeline it is a function, called as the transform is.

    Images go in as HWC. Unless `layout` says otherwise, they come out as CHW if the transform makes
    or needs a tensor, and otherwise as HWC, like a PIL image. `custom` maps a transform, or its
    class, to a function that stands in for it, which takes the sample and gives one like it.
    `collate` is as for `pipeline`.
    """
    choose("layout", layout, "chw", "hwc", None)
    custom = custom or {}
    if not isinstance(custom, Mapping) or not all(map(callable, (*custom, *custom.values()))):
        raise Error(f"custom must map transforms, or their classes, to functions: {custom!r:.80}")
    return Converted(_torchvision.translate(transform, layout, custom), collate)
