"""Dicts whose keys are the same for all samples, but in an order that differs.

`_state.Join` records the possible orders. Code that may observe the order is traced once for each.
"""

import contextlib
import dataclasses
import functools
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

from anabranch import _flow, _heap, _versions
from anabranch._errors import refusal
from anabranch._join import KeyOrders

_MAX_ITERATOR_ITEMS = 10_000


class _IteratorItems(list[Any]):
    """The items of an iterator, which can be joined where iterators cannot."""


def _find_orders(operands: list[Any], is_deep: bool = False) -> KeyOrders | None:
    flow = _flow.current_or_none()
    if flow is None or not flow.state.key_orders:
        return None
    objects = [_heap.get_viewed(x) for x in operands]
    # An instance of another class may go over a dict that it holds.
    roots = (("", x) for x in objects if is_deep or not isinstance(x, dict | list | tuple))
    objects += [x for _, x, _ in _heap.walk(roots, flow.state.outer.__contains__)]
    orders = (flow.state.key_orders.get(id(_heap.get_ordered_dict(x))) for x in objects)
    return next(filter(None, orders), None)


def _make_refusal(orders: KeyOrders) -> Exception:
    return refusal(
        f"the order of this dict's keys differs by sample\n  {orders.at}: the paths meet here\n"
        "  help: read it by key, or add the keys in one order on every path"
    )


def _reorder(target: dict[Any, Any], keys: list[Any]) -> None:
    held = _heap.contents(target) or {}
    _heap.set_dict_items(target, {key: held[key] for key in keys})


@contextlib.contextmanager
def _rooted(flow: _flow.Flow, x: Any) -> Iterator[None]:
    """Makes an object that no variable may hold part of each snapshot."""
    count = len(flow.state.cells)
    flow.state.cells.append(("the dict", types.CellType(x)))
    try:
        yield
    finally:
        del flow.state.cells[count:]


def _find_known_orders(operands: list[Any]) -> KeyOrders | None:
    orders = _find_orders(operands)
    return orders if orders and orders.selector is not None else None


def evaluate_for_each_order(expression: types.FunctionType, use: Callable[[Any], Any]) -> Any:
    """Returns `use(expression())`, for each order of the dicts that the expression names.

    So `list(d)` need not be joined, which it cannot be if the keys are strings.
    """
    cells = list(expression.__closure__ or ())
    if _find_known_orders(cells) is None:
        return use(expression())
    return run_for_each_order(cells, lambda: use(expression()))


def copy_for_each_order(operands: list[Any], action: Callable[[], Any]) -> Any:
    """For an action that passes the order on to the dict that it returns, or else ignores it."""
    orders = _find_orders(operands)
    if orders is None or orders.selector is not None:
        return run_for_each_order(operands, action)
    result = action()
    if isinstance(result, dict):
        _flow.current().state.key_orders[id(result)] = dataclasses.replace(orders, target=result)
    return result


def edit_for_each_order(target: Any, action: Callable[[], Any]) -> Any:
    """For an action that removes or moves a given key, and so does not observe the order."""
    return run_for_each_order([target], action) if _find_known_orders([target]) else action()


def run_for_each_order(
    operands: list[Any], action: Callable[[], Any], is_deep: bool = False
) -> Any:
    """Returns `action()`. With `is_deep`, it may also observe the dicts inside `operands`."""
    orders = _find_orders(operands, is_deep)
    if orders is None:
        return action()
    if orders.selector is None:
        raise _make_refusal(orders)
    flow, target, key_orders = _flow.current(), orders.target, orders

    def run_in_order(index: int) -> Any:
        stored_keys = list(target)
        keys = key_orders.get_keys(index, stored_keys)
        del flow.state.key_orders[id(target)]
        _reorder(target, keys)
        result = run_for_each_order(operands, action, is_deep)
        if _versions.is_iterator(result):
            result = _IteratorItems(itertools.islice(result, _MAX_ITERATOR_ITEMS))
            if len(result) == _MAX_ITERATOR_ITEMS:
                raise _make_refusal(key_orders)
        if list(target) == keys and id(target) not in flow.state.key_orders:
            _reorder(target, stored_keys)
            flow.state.key_orders[id(target)] = key_orders
        return result

    with _rooted(flow, (target, operands)):
        arms = [functools.partial(run_in_order, i) for i in range(len(orders.orders))]
        result = flow.switch(orders.selector, arms)
    return iter(result) if isinstance(result, _IteratorItems) else result
