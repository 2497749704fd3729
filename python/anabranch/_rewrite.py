"""Rewrites a function so that its control flow and calls go through `_hooks`.

Each block becomes a nested function that shares the variables of the whole. Nested definitions are
left as they are, and rewritten in their turn if they are called.
"""

import ast
import copy
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from anabranch import _patterns
from anabranch._source import Definition
from anabranch._syntax import HOOKS, define, hook, lazy, load, node_of, parameters

Node = TypeVar("Node", bound=ast.AST)
# Gives the statements that store a value, and is told whether the old one was read for it.
Writer = Callable[[ast.expr, bool], list[ast.stmt]]

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
# The calls that look at the frame that they are made from.
_FRAME_BOUND = ("super", "locals", "vars", "globals", "eval", "exec")


def _own_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    """Every node but those inside nested scopes and the targets of comprehensions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from _own_nodes(list(ast.iter_child_nodes(node)))


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return getattr(node, "name", None) or getattr(node, "rest", None)


def _form(target: ast.expr) -> Any:
    """A target as `_hooks.unpack` takes it."""
    if isinstance(target, ast.Tuple | ast.List):
        return [
            None if isinstance(item, ast.Tuple | ast.List) else _form(item) for item in target.elts
        ]
    if isinstance(target, ast.Starred):
        return "*_" if _form(target.value) == "_" else "*"
    return getattr(target, "id", None)


def _locate(made: Node, at: ast.AST) -> Node:
    """Puts a new node on the first line of another, which is then the line that errors name."""
    ast.copy_location(made, at)
    if isinstance(made, ast.expr | ast.stmt) and hasattr(at, "lineno"):
        made.end_lineno, made.end_col_offset = made.lineno, made.col_offset
    return made


def _store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def _is_frame_bound(node: ast.AST) -> bool:
    """Whether an expression would mean something else inside a lambda."""
    calls = (x for x in _own_nodes([node]) if isinstance(x, ast.Call))
    return any(
        getattr(x.func, "id", None) in ("eval", "exec")
        or (getattr(x.func, "id", None) in ("locals", "vars", "dir") and not x.args)
        for x in calls
    )


def _guard_dict_order(node: Node, rewrite_node: Callable[[Node], ast.expr]) -> ast.expr:
    """Rewrites an expression. One like `dict(zip(d.keys(), ...))` is traced for each order of d."""
    calls = [x for x in _own_nodes([node]) if isinstance(x, ast.Call)]
    has_view = any(getattr(x.func, "attr", None) in ("keys", "values", "items") for x in calls[1:])
    is_frame_bound = _is_frame_bound(node)
    rewritten = rewrite_node(node)
    return hook("evaluate", lazy(rewritten)) if has_view and not is_frame_bound else rewritten


class _Rewriter(ast.NodeTransformer):
    def __init__(self, arguments: list[str], body: list[ast.stmt]) -> None:
        nodes = list(_own_nodes(body))
        self._globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        self._outer = {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        bound = {*arguments, *filter(None, map(_bound_name, nodes))}
        self._locals = sorted(bound - self._globals - self._outer)
        self._arguments = arguments
        self._numbers = itertools.count()

    def whole(self, body: list[ast.stmt]) -> list[ast.stmt]:
        declared = [
            ast.AnnAssign(_store(name), load("object"), None, 1)
            for name in self._locals
            if name not in self._arguments
        ]
        names = [load(name) for name in (*self._locals, *self._outer)]
        return [
            *self._declare(self._outer),
            *declared,
            ast.Expr(hook("enter", lazy(names))),
            *self._all(body),
        ]

    def _declare(self, shared: Any) -> list[ast.stmt]:
        kinds = ((ast.Global, self._globals), (ast.Nonlocal, shared))
        return [kind(sorted(names)) for kind, names in kinds if names]

    def _all(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(list(body), [])).body or [ast.Pass()]  # type: ignore[attr-defined]

    def _temporary(self) -> str:
        return f"__ab{next(self._numbers)}__"

    def _block(
        self, body: list[ast.stmt], at: ast.AST, out: list[ast.stmt], *names: str
    ) -> ast.expr:
        """Adds a function with these statements to `out`, and gives its name."""
        statements = [*self._declare({*self._locals, *self._outer}), *self._all(body)]
        function = define(self._temporary(), parameters(*names), statements)
        out.append(_locate(function, body[0] if body else at))
        return load(function.name)

    def _condition(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            operands = [lazy(hook("truth", self._condition(value))) for value in node.values]
            return _locate(hook("logical", isinstance(node.op, ast.And), operands), node)
        result: ast.expr = self.visit(node)
        return result

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _SCOPES):
            return node
        result = super().visit(node)
        for made in result if isinstance(result, list) else [result]:
            if made is not None and not hasattr(made, "lineno"):
                _locate(made, node)
        return result

    # Statements

    def visit_Global(self, node: ast.AST) -> ast.stmt:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        out: list[ast.stmt] = []
        arms = [self._block(body, node, out) for body in (node.body, node.orelse)]
        return [*out, ast.Expr(hook("branch", self._condition(node.test), *arms))]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        out: list[ast.stmt] = []
        blocks = [self._block(body, node, out) for body in (node.body, node.orelse)]
        return [*out, ast.Expr(hook("while_", lazy(self._condition(node.test)), *blocks))]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        out: list[ast.stmt] = []
        item = self._temporary()
        has_exits = any(
            isinstance(n, ast.Break | ast.Continue | ast.Return) for n in _own_nodes(node.body)
        )
        take = _locate(ast.Assign([node.target], load(item)), node)
        blocks = (
            self._block([take, *node.body], node, out, item),
            self._block(node.orelse, node, out),
        )
        is_frame_bound = _is_frame_bound(node.iter)
        items = self.visit(node.iter)
        if is_frame_bound:
            items = load(self._keep(items, out))
        return [*out, ast.Expr(hook("for_", lazy(items), *blocks, has_exits))]

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        subject = self._temporary()
        out: list[ast.stmt] = [ast.Assign([_store(subject)], self.visit(node.subject))]
        tests, bodies, classes = [], [], []
        for case in node.cases:
            test, captures = _patterns.translate(case.pattern, load(subject))
            if case.guard:
                early = [
                    ast.NamedExpr(ast.Name(name, ast.Store()), value)
                    for name, value in copy.deepcopy(captures)
                ]
                # A tuple with an item is true, whatever the item.
                test = ast.BoolOp(ast.And(), [test, *(node_of([x]) for x in early), case.guard])
            else:
                classes += _patterns.covered_classes(case.pattern)
            tests.append(
                None
                if isinstance(test, ast.Constant)
                else lazy(self._condition(copy.deepcopy(test)))
            )
            bind = [
                _locate(ast.Assign([_store(n)], copy.deepcopy(v)), case.pattern)
                for n, v in captures
            ]
            bodies.append(self._block([*bind, *case.body], node, out))
        return [*out, ast.Expr(hook("match", load(subject), tests, bodies, classes))]

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.Expr(hook("leave", "break"))

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.Expr(hook("leave", "continue"))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return ast.Expr(hook("leave", "return", node.value and self.visit(node.value)))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = self.visit(node.msg) if node.msg else f"assert {ast.unparse(node.test)}"
        return ast.Expr(hook("assert_", self._condition(node.test), lazy(message)))

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        return ast.Raise(node.exc and hook("raising", self.visit(node.exc)), node.cause)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        if node.handlers:
            node.body = [ast.With([ast.withitem(hook("inside", "try"))], node.body)]
            signal = ast.Attribute(load(HOOKS), "NOT_CAUGHT", ast.Load())
            node.handlers.insert(0, ast.ExceptHandler(signal, None, [ast.Raise()]))
        if not node.finalbody:
            return node
        rest: list[ast.stmt] = (
            [ast.Try(node.body, node.handlers, node.orelse, [])] if node.handlers else node.body
        )
        return ast.Try(
            [ast.With([ast.withitem(hook("inside", "finally"))], rest)], [], [], node.finalbody
        )

    def visit_With(self, node: ast.With) -> ast.AST:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = _locate(hook("Managed", item.context_expr), item.context_expr)
        return node

    def _keep(self, value: ast.expr, out: list[ast.stmt]) -> str:
        out.append(ast.Assign([_store(name := self._temporary())], value))
        return name

    def _place(self, node: ast.expr, out: list[ast.stmt]) -> tuple[ast.expr, Writer]:
        """Evaluates the parts of a target once. Gives what reads it, and what writes it.

        A write into a per-sample array gives a new one, which is written back in its turn.
        """
        if isinstance(node, ast.Name):
            return load(node.id), lambda value, _: [
                ast.Expr(hook("rebind", lazy(load(node.id)), value))
            ]
        if isinstance(node, ast.Attribute):
            owner = self._keep(hook("prepare_attribute_write", self.visit(node.value)), out)
            target = ast.Attribute(load(owner), node.attr, ast.Store())
            return ast.Attribute(load(owner), node.attr, ast.Load()), lambda value, _: [
                ast.Assign([target], value)
            ]
        if not isinstance(node, ast.Subscript):
            return self.visit(node), lambda value, _: [ast.Expr(hook("rebind", lazy(None), value))]
        read, write_back = self._place(node.value, out)
        old, index = self._keep(read, out), self._keep(self._index(node.slice), out)

        def write(value: ast.expr, was_read: bool) -> list[ast.stmt]:
            steps: list[ast.stmt] = []
            new = self._keep(hook("set_item", load(old), load(index), value, was_read), steps)
            changed = ast.Compare(load(new), [ast.IsNot()], [load(old)])
            return [*steps, ast.If(changed, write_back(load(new), True), [])]

        return hook("get_target_item", load(old), load(index)), write

    def _put(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        """Assigns a value that has been rewritten already."""
        out: list[ast.stmt] = []
        if isinstance(target, ast.Subscript):
            write = self._place(target, out)[1]
            return [*out, *write(value, False)]
        form = _form(target)
        if isinstance(target, ast.Tuple | ast.List):
            names = [self._temporary() for _ in target.elts]
            for i, (name, item) in enumerate(zip(names, target.elts, strict=True)):
                starred = isinstance(item, ast.Starred)
                out += self._put(item.value if isinstance(item, ast.Starred) else item, load(name))
                target.elts[i] = ast.Starred(_store(name), ast.Store()) if starred else _store(name)
        return [ast.Assign([self.visit(target)], hook("unpack", value, form)), *out]

    def _index(self, node: ast.expr) -> ast.expr:
        return ast.Subscript(
            ast.Attribute(load(HOOKS), "index", ast.Load()), self.visit(node), ast.Load()
        )

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        value = self._temporary()
        first = ast.Assign([_store(value)], self.visit(node.value))
        return [
            first,
            *(step for target in node.targets for step in self._put(target, load(value))),
        ]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return (
            self.visit_Assign(ast.Assign([node.target], node.value)) if node.value else [ast.Pass()]
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        out: list[ast.stmt] = []
        read, write = self._place(node.target, out)
        value = hook("update", type(node.op).__name__, read, self.visit(node.value))
        if isinstance(node.target, ast.Name):
            return self._put(node.target, value)
        return [*out, *write(value, True)]

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        return [
            ast.Expr(hook("delete_item", self.visit(target.value), self._index(target.slice)))
            if isinstance(target, ast.Subscript)
            else ast.Delete([self.visit(target)])
            for target in node.targets
        ]

    # Expressions

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _locate(hook("prepare_attribute_write", node.value), node)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _locate(hook("iterate", node.value), node)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = {ast.BitOr: "bitwise_or", ast.Mod: "modulo"}.get(type(node.op))
        return hook(name, node.left, node.right) if name else node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        if node.format_spec is None:
            return node
        conversion = chr(node.conversion) if node.conversion > 0 else ""
        return ast.FormattedValue(
            hook("format_field", node.value, conversion, node.format_spec), -1
        )

    def visit_Set(self, node: ast.Set) -> ast.AST:
        return hook("require_plain", self.generic_visit(node))

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        node.keys = [
            key if key is None or isinstance(key, ast.Constant) else hook("require_plain", key)
            for key in node.keys
        ]
        if None not in node.keys:
            return node
        pairs = zip(node.keys, node.values, strict=True)
        return hook(
            "merge_dicts", *(x if key is None else ast.Dict([key], [x]) for key, x in pairs)
        )

    def _visit_comprehension(self, node: Comprehension) -> ast.expr:
        return _guard_dict_order(node, self._rewrite_comprehension)

    def _rewrite_comprehension(self, node: Comprehension) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node, ast.DictComp):
            node.key = hook("require_plain", node.key)
        elif isinstance(node, ast.SetComp):
            node.elt = hook("require_plain", node.elt)
        first, *later = node.generators
        for generator in later:
            generator.iter = hook("iterate", generator.iter)
        name = self._temporary()
        items, first.iter = first.iter, load(name)
        return hook("comprehend", items, lazy(node, name))

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return hook(
            "logical", isinstance(node.op, ast.And), [lazy(self.visit(x)) for x in node.values]
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return (
            hook("not_", self._condition(node.operand))
            if isinstance(node.op, ast.Not)
            else self.generic_visit(node)
        )

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return hook(
            "branch",
            self._condition(node.test),
            lazy(self.visit(node.body)),
            lazy(self.visit(node.orelse)),
        )

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        rest = [
            [type(op).__name__, lazy(self.visit(x))]
            for op, x in zip(node.ops, node.comparators, strict=True)
        ]
        return hook("compare", self.visit(node.left), rest)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return hook("rebind", lazy(load(node.target.id)), self.visit(node.value))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        return hook("get_item", self.visit(node.value), self._index(node.slice))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return _guard_dict_order(node, self._rewrite_call)

    def _rewrite_call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = getattr(node.func, "id", None)
        if name == "super" and not node.args and self._arguments:
            node.args = [load("__class__"), load(self._arguments[0])]
        if name in _FRAME_BOUND:
            return node
        if any(keyword.arg is None for keyword in node.keywords):
            parts = (
                k.value if k.arg is None else ast.Dict([ast.Constant(k.arg)], [k.value])
                for k in node.keywords
            )
            return hook("call_with_keywords", node.func, node.args, *parts)
        node.func = _locate(hook("callee", node.func), node)
        return node


def rewrite(original: types.CodeType, node: Definition, owner: str | None) -> types.CodeType:
    """Code with the same parameters and free variables, and `HOOKS` as another."""
    node = copy.deepcopy(node)
    body: list[ast.stmt] = (
        node.body
        if isinstance(node, ast.FunctionDef)
        else [_locate(ast.Return(node.body), node.body)]
    )
    args = node.args
    every = [
        *args.posonlyargs,
        *args.args,
        *args.kwonlyargs,
        *filter(None, (args.vararg, args.kwarg)),
    ]
    for arg in every:
        arg.annotation = None
    args.defaults, args.kw_defaults = [], [None] * len(args.kwonlyargs)
    made: ast.stmt = _locate(
        define("__abf__", args, _Rewriter([a.arg for a in every], body).whole(body)), node
    )
    made = define("__abf__", parameters(HOOKS, *original.co_freevars), [made])
    if owner:  # so that private names mean the same
        wrapper = ast.parse(f"class {owner}: pass").body[0]
        assert isinstance(wrapper, ast.ClassDef)
        wrapper.body, made = [made], wrapper
    module = ast.fix_missing_locations(ast.Module([_locate(made, node)], []))
    code = compile(module, original.co_filename, "exec", dont_inherit=True)
    for _ in range(3 if owner else 2):
        code = next(c for c in code.co_consts if isinstance(c, types.CodeType))
    return code.replace(co_name=original.co_name)
