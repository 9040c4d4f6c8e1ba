"""Small wrong versions of the state machine. A mutant exists only in the memory of one process.

Prose, annotations and assertions are left alone; what chooses between two wordings is not.
"""

import ast
import sys
from collections import Counter
from copy import copy
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple

_CORE = "machinist_orchestrator.core"
_OPERATORS = {
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.FloorDiv],
    ast.FloorDiv: [ast.Mult],
    ast.LShift: [ast.RShift],
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


class Mutant(NamedTuple):
    name: str
    module: str
    tree: ast.Module
    old: ast.AST
    new: ast.AST

    def install(self):
        """Takes the module's place for good, so it must come before the first import of it."""
        assert self.module not in sys.modules
        old, new = self.old, self.new

        class Swap(ast.NodeTransformer):
            def visit(self, node):
                return new if node is old else self.generic_visit(node)

        module = sys.modules[self.module] = module_from_spec(find_spec(self.module))
        tree = ast.fix_missing_locations(Swap().visit(self.tree))
        exec(compile(tree, module.__file__, "exec"), vars(module))


def mutants():
    """Each is named by its function and its change, so that edits elsewhere leave the name be."""
    core = iter_modules(find_spec(_CORE).submodule_search_locations, f"{_CORE}.")
    uses = Counter()
    for module in (*(each.name for each in core), "machinist_events.story"):
        tree = ast.parse(Path(find_spec(module).origin).read_bytes())
        for place, node in _code_in(tree, module.rpartition(".")[2]):
            for change, new in _changes(node):
                uses[name := f"{place}: {change}"] += 1
                name += f" #{uses[name]}" if uses[name] > 1 else ""
                yield Mutant(name, module, tree, node, new)


def _code_in(node, place):
    match node:
        case ast.Assert() | ast.TypeAlias() | ast.arguments() | ast.Raise():
            return
        case ast.Expr(value=ast.Call(func=ast.Name(id="assert_never"))):
            return
        case ast.FunctionDef():
            place, children = f"{place.partition('.')[0]}.{node.name}", node.body
        case ast.ClassDef():
            children = node.body
        case ast.AnnAssign():
            children = [node.value] if node.value else []
        case ast.JoinedStr():
            children = [part for part in node.values if not isinstance(part, ast.Constant)]
        case _:
            children = ast.iter_child_nodes(node)
    yield place, node
    for child in children:
        yield from _code_in(child, place)


def _changes(node):
    """Each as (what it does, the node to put in this one's place)."""
    match node:
        case ast.If() | ast.IfExp():
            for value in (True, False):
                yield f"if {_text(node.test)} -> {value}", _with(node, test=ast.Constant(value))
        case ast.comprehension(ifs=[test]):
            yield f"drop if {_text(test)}", _with(node, ifs=[])
        case ast.BoolOp():
            yield from _without_each(node, "values", f"{type(node.op).__name__.lower()} ")
        case ast.Tuple(ctx=ast.Load()) | ast.List() if any(map(_is_starred, node.elts)):
            yield from _without_each(node, "elts")
        case ast.Call(func=ast.Name(id="replace" | "Run")):
            yield from _without_each(node, "keywords")
        case ast.AugAssign() | ast.Expr(value=ast.Call()):
            yield f"drop {_text(node)}", ast.Pass()
        case _:
            yield from ((f"{_text(node)} -> {_text(new)}", new) for new in _variants(node))


def _variants(node):
    match node:
        case ast.Compare(ops=[op]):
            return [_with(node, ops=[other()]) for other in _OPERATORS[type(op)]]
        case ast.BinOp(op=ast.BitOr()):
            return [node.left, node.right]
        case ast.BinOp():
            return [_with(node, op=other()) for other in _OPERATORS[type(node.op)]]
        case ast.UnaryOp():
            return [node.operand]
        case ast.Constant(value=bool(value)):
            return [ast.Constant(not value)]
        case ast.Constant(value=int(value)):
            return [ast.Constant(value + 1)]
        case ast.Constant(value=str(value)) if value.replace("-", "").replace(".", "").isalpha():
            return [ast.Constant(f"not-{value}")]
        case ast.Name(id=name) if name in _OPPOSITES:
            return [ast.Name(_OPPOSITES[name], ast.Load())]
        case ast.Call(func=ast.Attribute(attr="without_timers", value=run)):
            return [run]
    return []


def _without_each(node, field, joint=""):
    parts = getattr(node, field)
    for part in parts:
        left = [each for each in parts if each is not part]
        is_alone = isinstance(node, ast.BoolOp) and len(left) == 1
        yield f"drop {joint}{_text(part)}", left[0] if is_alone else _with(node, **{field: left})


def _is_starred(node):
    return isinstance(node, ast.Starred)


def _with(node, **fields):
    node = copy(node)
    vars(node).update(fields)
    return node


def _text(node):
    return ast.unparse(node)
