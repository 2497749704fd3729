"""Reads torchvision's transforms as calls of ops. It goes by names, and imports nothing of it."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from anabranch import _calls, _core, _trace, ops
from anabranch._errors import CompileError

Step = Callable[[Any], Any]

# A class is the op of its name, underscores apart, unless it is here.
_OPS = {name.replace("_", ""): name for name, *_ in _core.describe_ops() if name[0] != "_"} | {
    "gaussianblur": "random_gaussian_blur",
    "rgb": "grayscale_to_rgb",
    "randomchoice": "one_of",
    "convertimagedtype": "to_dtype",
}
# An argument is the attribute of its name, unless it is here: (the op's parameter, the attribute).
_RENAMED = {
    ("center_crop", "size"): ("output_size", "size"),
    ("convert_bounding_box_format", "format"): ("new_format", "format"),
    ("one_of", "p"): ("weights", "p"),
    ("random_iou_crop", "sampler_options"): ("sampler_options", "options"),
}
_HINTS = {
    **dict.fromkeys(("MixUp", "CutMix"), "it takes a batch, so call its op in the collate stage"),
    **dict.fromkeys(("FiveCrop", "TenCrop"), "it gives several images, so call its op yourself"),
    "Lambda": "its function is written for torch or Pillow",
}
_IMAGE_TYPES = ("Image", "Tensor")  # Pillow's class is named Image too
_DTYPES = (
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
    "float32",
    "float16",
    "bfloat16",
    "float64",
    "uint32",
    "uint64",
)
# torchvision reads an integer as one of Pillow's constants.
_INTERPOLATIONS = dict(enumerate(("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")))
# What a subclass may define and still behave as its base does.
_HARMLESS = ("__init__", "__repr__", "__str__", "extra_repr", "get_params")


class _Unconvertible(Exception):
    pass


@dataclass
class Call:
    op: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def __call__(self, sample: Any) -> Any:
        return getattr(ops, self.op)(sample, **self.arguments)


@dataclass
class Chain:
    steps: list[Step]

    def __call__(self, sample: Any) -> Any:
        for step in self.steps:
            sample = _shaped_like(sample, _calls.callee(step)(sample))
        return sample


def _shaped_like(sample: Any, result: Any) -> Any:
    """An op gives one value for all its inputs, where a transform gives real dicts and tuples."""
    if isinstance(sample, dict) and not isinstance(result, dict):
        return {key: _shaped_like(x, result[key]) for key, x in sample.items()}
    if isinstance(sample, tuple | list):
        items = [_shaped_like(x, result[i]) for i, x in enumerate(sample)]
        return tuple(items) if isinstance(sample, tuple) else items
    return result


def translate(transform: Any, layout: str | None, custom: Mapping[Any, Step]) -> Chain:
    reader = _Reader(custom)
    chain = reader.chain([("transform", transform)])
    if reader.problems:
        raise CompileError(
            "from_torchvision cannot convert:\n"
            + "".join(f"  {problem}\n" for problem in reader.problems)
            + "  help: custom={transform or class: function} puts a function of yours in its place"
        )
    if layout == "chw" or (layout is None and reader.is_tensor):
        chain.steps.append(Call("channels_first"))
    return chain


class _Reader:
    def __init__(self, custom: Mapping[Any, Step]) -> None:
        self.custom = custom
        self.problems: list[str] = []
        self.is_tensor = self.is_float = False  # in torchvision, after what has been read

    def chain(self, transforms: Iterable[tuple[str, Any]]) -> Chain:
        steps: list[Step] = []
        for path, transform in transforms:
            try:
                for step in self.read(transform, path):
                    _append(steps, step)
            except _Unconvertible as why:
                self.problems.append(f"{path}, {type(transform).__name__}: {why}")
        return Chain(steps)

    def read(self, transform: Any, path: str) -> list[Step]:
        for key, function in self.custom.items():
            if key is transform or key is type(transform):
                return [function]
        cls = _library_class(transform)
        name = cls.__name__
        if name in _HINTS:
            raise _Unconvertible(_HINTS[name])
        if name == "Sequential":
            return self.chain((f"{path}[{i}]", x) for i, x in enumerate(transform)).steps
        parts = [
            (f"{path}.transforms[{i}]", x)
            for i, x in enumerate(getattr(transform, "transforms", ()))
        ]
        if name == "Compose":
            return self.chain(parts).steps
        if name in ("RandomApply", "RandomChoice", "RandomOrder"):
            functions = [self.chain([part]) for part in parts]
            return [_call(cls, transform, functions=functions)] if functions else []
        calls = self.calls(cls, transform)
        for call in calls:
            _try_out(call)
            if call.op == "to_dtype" and "image" in call.arguments["dtype"]:
                self.is_float = "float" in call.arguments["dtype"]["image"]
            self.is_tensor |= call.op in ("to_dtype", "normalize")
        return list(calls)

    def calls(self, cls: type, transform: Any) -> list[Call]:
        to_float = Call("to_dtype", {"dtype": {"image": "float32"}, "scale": True})
        match cls.__name__:
            case "Identity":
                return []
            case "ToImage" | "PILToTensor" | "ToPureTensor":
                self.is_tensor = True
                return []
            case "ToPILImage":
                if self.is_float or transform.mode is not None:
                    raise _Unconvertible("only that of an integer image, without a mode, converts")
                self.is_tensor = False
                return []
            case "ToTensor" | "ObjectDetection":
                return [to_float]
            case "ImageClassification":  # what the transforms() of pretrained weights gives
                given = vars(transform)
                resampling = {key: given[key] for key in ("interpolation", "antialias")}
                return [
                    _adapted("resize", {"size": transform.resize_size, **resampling}),
                    _adapted("center_crop", {"output_size": transform.crop_size}),
                    to_float,
                    _adapted("normalize", {"mean": transform.mean, "std": transform.std}),
                ]
        return [_call(cls, transform)]


def _library_class(transform: Any) -> type:
    """The class of torchvision that the object behaves as."""
    own = dict(getattr(transform, "__dict__", {}))
    for cls in type(transform).__mro__:
        if cls.__module__.startswith("torchvision.transforms.") or (
            cls.__name__ in ("Sequential", "Identity") and cls.__module__.startswith("torch.nn.")
        ):
            break
        own |= vars(cls)
    else:
        raise _Unconvertible("it is not torchvision's" + _nearest_transform(transform))
    if cls.__name__ == "Transform" or cls.__name__.startswith("_"):
        raise _Unconvertible("it is not torchvision's")
    changed = [
        name
        for name, x in own.items()
        if hasattr(cls, name) and name not in _HARMLESS and _is_behaviour(name, x)
    ]
    if changed:
        raise _Unconvertible(f"it overrides {', '.join(changed)} of {cls.__name__}")
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        raise _Unconvertible("it has forward hooks")
    return cls


def _nearest_transform(given: Any) -> str:
    """A hint for what is one step away from a transform."""
    maker = given.func if isinstance(given, functools.partial) else given
    if inspect.isclass(maker):
        return f"; it makes a {maker.__name__}, so call it first"
    if isinstance(given, list | tuple):
        return "; put it in a Compose"
    return "; try its .transforms" if hasattr(given, "transforms") else ""


def _is_behaviour(name: str, x: Any) -> bool:
    return callable(x) or not name.startswith("__")


def _call(cls: type, transform: Any, **arguments: Any) -> Call:
    """Gives the op each parameter of the class. One that the op lacks must have its default."""
    op = _OPS.get(cls.__name__.lower())
    if op is None:
        raise _Unconvertible("there is no such op")
    accepted = inspect.signature(getattr(ops, op)).parameters
    for name, declared in inspect.signature(cls).parameters.items():
        if name in ("transforms", "inplace", "args", "kwargs"):
            continue
        parameter, attribute = _RENAMED.get((op, name), (name, name))
        if not hasattr(transform, attribute):
            raise _Unconvertible(f"this version of torchvision does not keep its '{name}'")
        value = getattr(transform, attribute)
        if parameter in accepted:
            arguments[parameter] = value
        elif value != declared.default:
            raise _Unconvertible(f"{op} has no parameter '{name}'")
    if cls.__name__ == "ConvertImageDtype":
        arguments["scale"] = True
    if op == "random_crop" and ".v2." in cls.__module__ and arguments["padding"]:
        left, right, top, bottom = arguments["padding"]
        arguments["padding"] = [left, top, right, bottom]
    return _adapted(op, arguments)


def _adapted(op: str, arguments: dict[str, Any]) -> Call:
    """Puts the arguments in the op's terms, where those differ."""
    if "fill" in inspect.signature(getattr(ops, op)).parameters:
        arguments["fill"] = _fill(arguments.get("fill"))
    if isinstance(code := arguments.get("interpolation"), int):
        if code not in _INTERPOLATIONS:
            raise _Unconvertible(f"its interpolation, {code}, is not one of Pillow's constants")
        arguments["interpolation"] = _INTERPOLATIONS[code]
    if "antialias" in arguments:
        arguments["antialias"] = bool(arguments["antialias"])
    if op == "to_dtype":
        arguments["dtype"] = _dtypes(arguments["dtype"])
    if op == "normalize":
        arguments["layout"] = "hwc"
    if op == "random_erasing" and arguments["value"] is None:
        arguments["value"] = "random"
    return Call(op, arguments)


def _by_role(given: Mapping[Any, Any], what: str) -> dict[str, Any]:
    """The entries for images and masks, of a dict by type."""
    entries = [(getattr(key, "__name__", key), x) for key, x in given.items()]
    images = [x for name, x in entries if name in _IMAGE_TYPES]
    if any(x != images[0] for x in images):
        raise _Unconvertible(f"its {what} differs between the types of images")
    others = dict(entries).get("others")
    return {"image": images[0] if images else others, "mask": dict(entries).get("Mask", others)}


def _fill(given: Any) -> dict[str, Any]:
    fill = _by_role(given if isinstance(given, Mapping) else {"others": given}, "fill")
    mask = fill.pop("mask") or 0
    # torchvision has no use for a colour in a mask either.
    return (
        fill if isinstance(mask, list | tuple) and len(mask) > 1 else {**fill, "mask": _one(mask)}
    )


def _one(x: Any) -> Any:
    return x[0] if isinstance(x, list | tuple) else x


def _dtypes(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        given = {"Image": given}
    for key, dtype in given.items():
        name = getattr(key, "__name__", key)
        if dtype is not None and name not in (*_IMAGE_TYPES, "Video", "Mask"):
            raise _Unconvertible(f"it converts {name}, and to_dtype only images and masks")
    roles = _by_role(given, "dtype").items()
    dtypes = {role: str(x).removeprefix("torch.") for role, x in roles if x is not None}
    for dtype in dtypes.values():
        if dtype not in (*_DTYPES, "bool"):
            raise _Unconvertible(f"pipelines have no {dtype}")
    return dtypes


def _append(steps: list[Step], step: Step) -> None:
    """Scaling to floats and then normalising is what `normalize` does by itself."""
    last = steps[-1] if steps else None
    if isinstance(last, Call) and isinstance(step, Call) and step.op == "normalize":
        dtypes = last.arguments["dtype"] if last.op == "to_dtype" else {}
        if "float" in dtypes.get("image", "") and last.arguments["scale"]:
            rest = {role: x for role, x in dtypes.items() if role != "image"}
            steps[-1:] = [Call("to_dtype", {"dtype": rest})] if rest else []
            step = Call(step.op, {**step.arguments, "dtype": dtypes["image"]})
    steps.append(step)


def _try_out(call: Call) -> None:
    """Traces the call, so that an argument which the op refuses is reported with the others."""

    def trial(image: Any) -> Any:
        if "inputs" not in inspect.signature(getattr(ops, call.op)).parameters:
            return call(image)
        points = ops.zeros((1, 4))
        return call((image, ops.Boxes(points), ops.Keypoints(points)))[0]

    causes = []
    dtype = "float32" if call.op == "normalize" else "uint8"  # Normalize takes only floats
    for channels in 3, 1, 2, 4:
        image = _core.field_type("image", f"{dtype}[?,?,{channels}]")
        try:
            _trace.trace(_trace.Request(trial, field_types=[image]))
            return
        except CompileError as error:
            causes.append(str(error).splitlines()[0].split(": ", 1)[-1])
    raise _Unconvertible(causes[0])
