"""Analyse a function's syntax tree, to tell `execution` how to run its loops and its reads of tables.

`steering_variables` and `key_variables` only decide how long the proof takes. `bit_scans` is part of it.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from pycparser import c_ast


def walk(node: Any) -> list[Any]:
    """List a node of the syntax tree and all under it."""
    found = [node]
    for each in found:
        found += [child for _, child in each.children()]
    return found


def bit_scans(nodes: Sequence[Any]) -> set[Any]:
    """Return the loops, among all nodes of a function, that visit the set bits of a word from the lowest.

    Such a loop is `while (w != 0u) { ... w &= w - 1u; }`, and otherwise names `w` only in `w & (~w + 1u)`. If
    `w` is unsigned and nothing points to it, that is the same as running the body on each set bit alone.
    """
    pointed_to = _names(node.expr for node in nodes if isinstance(node, c_ast.UnaryOp) and node.op == "&")
    return {node for node in nodes if (word := _scanned_word(node)) and word not in pointed_to}


def _scanned_word(loop: Any) -> str | None:
    match loop:
        case c_ast.While(
            cond=c_ast.BinaryOp(op="!=", left=c_ast.ID(name=str(word)), right=c_ast.Constant(value="0u")),
            stmt=c_ast.Compound(
                block_items=[
                    *steps,
                    c_ast.Assignment(
                        op="&=",
                        lvalue=c_ast.ID(name=cleared),
                        rvalue=c_ast.BinaryOp(
                            op="-", left=c_ast.ID(name=read), right=c_ast.Constant(value="1u")
                        ),
                    ),
                ]
            ),
        ) if word == cleared == read:
            nodes = [node for step in steps for node in walk(step)]
            uses = sum(isinstance(node, c_ast.ID | c_ast.Decl) and node.name == word for node in nodes)
            return word if uses == 2 * sum(_is_lowest_bit(node, word) for node in nodes) else None
    return None


def _is_lowest_bit(node: Any, word: str) -> bool:
    match node:
        case c_ast.BinaryOp(
            op="&",
            left=c_ast.ID(name=plain),
            right=c_ast.BinaryOp(
                op="+",
                left=c_ast.UnaryOp(op="~", expr=c_ast.ID(name=inverted)),
                right=c_ast.Constant(value="1u"),
            ),
        ):
            return bool(word == plain == inverted)
    return False


def _names(nodes: Iterable[Any]) -> set[str]:
    return {
        each.name for node in nodes if node is not None for each in walk(node) if isinstance(each, c_ast.ID)
    }


def _definitions(nodes: Iterable[Any]) -> list[tuple[str, Any]]:
    """List each scalar that is given a value among these nodes, with the expression."""
    found = []
    for node in nodes:
        match node:
            case (
                c_ast.Decl(name=name, init=source)
                | c_ast.Assignment(lvalue=c_ast.ID(name=name), rvalue=source)
            ):
                found.append((name, source))
            case c_ast.UnaryOp(op="++" | "--" | "p++" | "p--", expr=c_ast.ID(name=name)):
                found.append((name, None))
    return found


def _with_sources(names: set[str], nodes: Sequence[Any]) -> set[str]:
    """Add the variables that those named are worked out from."""
    sources = [(name, _names([source])) for name, source in _definitions(nodes)] if names else []
    while more := set().union(*(own for name, own in sources if name in names)) - names:
        names = names | more
    return names


def steering_variables(nodes: Sequence[Any]) -> set[str]:
    """Return the variables that decide when a `while` loop ends, and the positions that such a loop moves."""
    loops = [node for node in nodes if isinstance(node, c_ast.While | c_ast.DoWhile)]
    loops = list(set(loops) - bit_scans(nodes)) if loops else []
    if not loops:
        return set()
    moved = {name for loop in loops for name, _ in _definitions(walk(loop.stmt))}
    positions = _with_sources(
        _names(node.subscript for node in nodes if isinstance(node, c_ast.ArrayRef)), nodes
    )
    return _with_sources(_names(loop.cond for loop in loops), nodes) | (moved & positions)


def key_variables(nodes: Sequence[Any]) -> set[str]:
    """Return the variables that a subscript divides or shifts, as for an entry of a packed table."""
    subscripts = (each for node in nodes if isinstance(node, c_ast.ArrayRef) for each in walk(node.subscript))
    return _names(
        each.left for each in subscripts if isinstance(each, c_ast.BinaryOp) and each.op in ("/", ">>")
    )
