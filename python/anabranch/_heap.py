"""Reads and restores what Python's mutable objects hold, so that each arm starts from the same."""

import argparse
import collections
import contextlib
import copy
import functools
import gc
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator, MappingView
from dataclasses import dataclass
from typing import Any

import numpy as np
from anabranch._value import Value

Contents = dict[Any, Any]

# A larger array is not copied at each branch, so it cannot be restored. `_versions` tracks it.
MAX_COPIED_BYTES = 16 << 20

LIBRARIES = frozenset(sys.stdlib_module_names) | {
    *(
        "anabranch",
        "cv2",
        "jax",
        "jaxlib",
        "numpy",
        "pandas",
        "PIL",
        "scipy",
        "torch",
        "torchvision",
    )
}
_BAGS = (types.SimpleNamespace, argparse.Namespace, collections.UserDict, collections.UserList)
_ATOMS = frozenset({bool, int, float, str, bytes, type(None)})
_DICT_VIEWS: tuple[type, ...] = (
    type({}.keys()),
    type({}.values()),
    type({}.items()),
    types.MappingProxyType,
)
METHOD_TYPES = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_BUILTIN_CONTAINERS = (dict, list, tuple, set, collections.deque)


@dataclass(frozen=True)
class Attribute:
    """The key of an attribute, in the contents of an object that also has items."""

    name: str

    def __repr__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True, eq=False)
class Globals:
    """The globals that one function names."""

    namespace: dict[str, Any]
    names: tuple[str, ...]


def is_users(module: Any, filename: str | None = None) -> bool:
    """Whether a module is not a well-known library. The user may have one named as those are."""
    name = str(module).partition(".")[0]
    filename = filename or getattr(sys.modules.get(name), "__file__", None)
    if name not in LIBRARIES or name == "__main__":
        return True
    installed = (sys.prefix, sys.base_prefix, "<frozen")
    return (
        name in sys.stdlib_module_names
        and bool(filename)
        and not str(filename).startswith(installed)
    )


def is_installed(x: Any) -> bool:
    """Whether a module, class or function comes from an installed package."""
    module = x if isinstance(x, types.ModuleType) else sys.modules.get(x.__module__)
    return "-packages" in str(vars(module).get("__file__") if module else "")


def is_atom(x: Any) -> bool:
    return type(x) in _ATOMS or isinstance(x, Value)


def holds_only_atoms(held: Contents) -> bool:
    """A fast test for large tables, which does not count per-sample values as atoms."""
    return _ATOMS.issuperset(map(type, held.values()))


def get_memory_owner(x: Any) -> Any:
    """The array of which `x` is a view, or else `x`."""
    while isinstance(x, np.ndarray | np.flatiter) and isinstance(x.base, np.ndarray):
        if hasattr(type(x), "mask"):  # which its base does not have
            break
        x = x.base
    return x


def get_viewed(x: Any) -> Any:
    """The dict behind a view of its keys, values or items, or else `x`."""
    if isinstance(x, _DICT_VIEWS):
        return next((y for y in gc.get_referents(x) if isinstance(y, dict)), x)
    if MappingView in type(x).__mro__:
        return x._mapping
    return x


def is_copied_array(x: Any) -> bool:
    """Whether it is an array whose elements are its contents."""
    return (
        isinstance(x, np.ndarray)
        and x.nbytes <= MAX_COPIED_BYTES
        and not x.dtype.hasobject
        and not hasattr(type(x), "mask")
    )


def _get_instance_dict(x: Any) -> dict[str, Any]:
    try:
        attributes: dict[str, Any] = object.__getattribute__(x, "__dict__")
    except AttributeError:
        return {}
    return attributes


def get_ordered_dict(x: Any) -> dict[Any, Any] | None:
    """The dict in whose order code can see the contents: `x`, or an instance's `vars(x)`."""
    if isinstance(x, dict):
        return x
    has_items = isinstance(x, (*_BUILTIN_CONTAINERS, np.ndarray, types.FunctionType))
    return (
        None
        if has_items or isinstance(x, type | types.ModuleType)
        else _get_instance_dict(x) or None
    )


def get_settings(x: Any) -> Any:
    """What decides how a container behaves, apart from its class and its contents."""
    if isinstance(x, collections.defaultdict):
        return x.default_factory
    return x.maxlen if isinstance(x, collections.deque) else None


def _get_instance_attributes(x: Any) -> Contents:
    own = _get_instance_dict(x)
    attributes = {} if own is x else dict(own)
    for base in type(x).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(member, types.MemberDescriptorType) and not name.startswith("__"):
                with contextlib.suppress(AttributeError):
                    attributes[name] = member.__get__(x)
    return attributes


def _get_attributes(x: Any) -> Contents | None:
    if isinstance(x, types.ModuleType | type):
        if not is_users(x.__module__ if isinstance(x, type) else x.__name__):
            return None
        return {name: item for name, item in vars(x).items() if not name.startswith("__")}
    if not isinstance(x, _BAGS) and not is_users(type(x).__module__):
        return None
    return _get_instance_attributes(x)


def _get_base(x: Any) -> Any:
    """The built-in class that stores the items, whose methods a subclass may override."""
    bases = (collections.OrderedDict, *_BUILTIN_CONTAINERS)
    return next(base for base in bases if isinstance(x, base))


def _get_items(x: Any) -> Contents | None:
    if isinstance(x, dict):
        return dict(x) if type(x) is dict else dict(_get_base(x).items(x))
    if isinstance(x, list | tuple | collections.deque):
        return dict(enumerate(_get_base(x).__iter__(x)))
    if isinstance(x, set):
        return dict.fromkeys(set.__iter__(x))
    if isinstance(x, bytearray):
        return {0: bytes(x)}
    if is_copied_array(x):
        return {0: x.tobytes(), 1: _describe_layout(x)}
    if isinstance(x, types.FunctionType) and is_users(x.__module__):
        cells: Contents = dict(zip(x.__code__.co_freevars, x.__closure__ or (), strict=True))
        defaults = {"__defaults__": x.__defaults__, "__kwdefaults__": x.__kwdefaults__}
        return cells | {Attribute(name): item for name, item in defaults.items() if item}
    return None


def contents(x: Any) -> Contents | None:
    """What the object holds, by key. None if it has nothing that tracing can restore."""
    if isinstance(x, types.CellType):
        with contextlib.suppress(ValueError):
            return {0: x.cell_contents}
        return {}
    if (items := _get_items(x)) is not None:
        if type(x) not in _BUILTIN_CONTAINERS and type(x) is not np.ndarray:
            items.update({Attribute(k): item for k, item in _get_instance_attributes(x).items()})
        return items
    if isinstance(x, np.ndarray):
        return None
    if isinstance(x, METHOD_TYPES):
        return None if isinstance(x.__self__, types.ModuleType | None) else {"self": x.__self__}
    if isinstance(x, functools.partial):
        return {"func": x.func, "args": x.args, "keywords": x.keywords}
    if get_viewed(x) is not x:
        return {"dict": get_viewed(x)}
    if isinstance(x, Globals):
        return {name: x.namespace[name] for name in x.names if name in x.namespace}
    return _get_attributes(x)


def _describe_layout(array: Any) -> bytes:
    return f"{array.dtype.str}{array.shape}".encode()


def has_layout(array: Any, saved: Contents) -> bool:
    """False for an array whose shape or dtype has been changed in place."""
    return not isinstance(array, np.ndarray) or bool(saved[1] == _describe_layout(array))


def get_item_keys(held: Contents) -> list[Any]:
    return [key for key in held if not isinstance(key, Attribute)]


def same(a: Contents, b: Contents, is_ordered: bool = False) -> bool:
    if list(a) == list(b):
        if all(map(operator.is_, a.values(), b.values())):
            return True
    elif is_ordered or a.keys() != b.keys():
        return False
    return all(
        item is b[key] or (type(item) is type(b[key]) is bytes and item == b[key])
        for key, item in a.items()
    )


def is_unchanged(x: Any, saved: Contents) -> bool:
    # A long table is compared without being copied.
    if type(x) is list and len(x) == len(saved) and all(map(operator.is_, x, saved.values())):
        return True
    return same(
        contents(x) or {}, saved, is_ordered=not isinstance(x, set | type | types.ModuleType)
    )


def _restore_attributes(x: Any, now: Contents, saved: Contents) -> None:
    base: Any = type if isinstance(x, type) else object
    for name in now.keys() - saved.keys():
        base.__delattr__(x, name)
    for name, item in saved.items():
        if name not in now or now[name] is not item:
            base.__setattr__(x, name, item)


def set_dict_items(x: dict[Any, Any], items: Contents) -> None:
    base = _get_base(x)
    base.clear(x)
    for key, item in items.items():
        base.__setitem__(x, key, item)


def restore(x: Any, saved: Contents) -> None:
    if is_unchanged(x, saved):
        return
    if isinstance(x, types.CellType):
        if saved:
            x.cell_contents = saved[0]
        else:
            del x.cell_contents
    elif isinstance(x, functools.partial):
        x.__setstate__((*saved.values(), vars(x)))  # type: ignore[attr-defined]
    elif _get_items(x) is None:
        _restore_attributes(x, contents(x) or {}, saved)
        if (own := get_ordered_dict(x)) is not None:
            set_dict_items(own, {name: own[name] for name in saved if name in own})
    else:
        items = {key: saved[key] for key in get_item_keys(saved)}
        if isinstance(x, dict):
            set_dict_items(x, items)
        elif isinstance(x, np.ndarray):
            if x.flags.writeable and has_layout(x, saved):
                x[...] = array_from(x, saved)
        elif isinstance(x, bytearray):
            x[:] = items[0]
        elif isinstance(x, set):
            set.clear(x)
            set.update(x, items)
        elif isinstance(x, list | collections.deque):
            _get_base(x).clear(x)
            _get_base(x).extend(x, items.values())
        attributes = {key.name: item for key, item in saved.items() if isinstance(key, Attribute)}
        _restore_attributes(x, _get_instance_attributes(x), attributes)


def copy_with(x: Any, held: Contents) -> Any:
    """A shallow copy. A tuple gets the items of `held`; `restore` sets everything else."""
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [held[key] for key in get_item_keys(held)])
    if isinstance(x, dict) and type(x) is not dict:
        made = _get_base(x).__new__(type(x))
        if isinstance(x, collections.defaultdict):
            made.default_factory = x.default_factory
        if _get_instance_dict(x) is x:  # its items are its attributes
            object.__setattr__(made, "__dict__", made)
        return made
    return copy.copy(x)


def array_from(like: Any, saved: Contents) -> Any:
    return np.frombuffer(saved[0], like.dtype).reshape(like.shape)


def walk(
    roots: Iterable[tuple[str, Any]],
    is_known: Callable[[Any], bool] = lambda x: False,
    should_descend: Callable[[Any, Contents], bool] = lambda x, held: True,
) -> Iterator[tuple[str, Any, Contents | None]]:
    """Each object but numbers and strings that the named roots lead to, with its contents."""
    pending, seen = list(roots), set()
    while pending:
        name, x = pending.pop()
        if is_atom(x) or id(x) in seen or is_known(x):
            continue
        seen.add(id(x))
        held = contents(x)
        yield name, x, held
        if held is not None and should_descend(x, held) and not holds_only_atoms(held):
            renames = isinstance(x, Globals | types.FunctionType)
            pending.extend(
                (key if renames and isinstance(key, str) else name, item)
                for key, item in held.items()
            )
