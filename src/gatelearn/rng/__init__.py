"""Model the pseudo-random number generators (PRNGs) that training hardware can have.

A source is an immutable description, from which any stretch of its numbers can be computed: `Cyclic` is a
ROM, `LFSR` one linear feedback shift register, `LFSRBank` many in parallel, and `Ideal` the reference that
never repeats. `statistics` and `cost` characterise a source, and `parse` and `from_dict` read one from text
and from JSON. `gatelearn.chip.prng` describes how a chip implements them.
"""

import contextlib
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from gatelearn.errors import InputError
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.cyclic import Cyclic
from gatelearn.rng.ideal import Ideal
from gatelearn.rng.lfsr import LFSR
from gatelearn.rng.source import Source
from gatelearn.rng.statistics_and_cost import Cost, Statistics, cost, delivered, statistics

_KINDS: dict[str, type[Source]] = {kind.kind: kind for kind in (Cyclic, LFSR, LFSRBank, Ideal)}

__all__ = [
    "LFSR",
    "Cost",
    "Cyclic",
    "Ideal",
    "LFSRBank",
    "Source",
    "Statistics",
    "cost",
    "delivered",
    "from_dict",
    "parse",
    "statistics",
]


def parse(text: str) -> Source:
    """Read a source from text such as `lfsr:16,taps=16/12/3/1,galois`, which is what `str` gives.

    `values=@FILE` reads the numbers from a file.
    """
    kind, _, rest = text.strip().partition(":")
    first, settings = fields(_kind(kind.lower()))[0].name, {"kind": kind.lower()}
    for index, part in enumerate(rest.split(",") if rest else []):
        name, equals, value = (piece.strip() for piece in part.partition("="))
        if index == 0 and not equals and not name.isidentifier():
            name, equals, value = first, "=", name
        if name in settings:
            raise InputError(f"expected each setting once, got {name} twice in {text!r}")
        settings[name] = _value(value if equals else "True")
    return _source(settings)


def from_dict(record: dict[str, Any]) -> Source:
    """Make a source from the JSON data that its `to_dict` gives."""
    # Format 1 knew only the shared selector, and so does not name it.
    return _source({"selector": "shared", **record} if record.get("kind") == LFSRBank.kind else record)


def _source(record: dict[str, Any]) -> Source:
    settings = dict(record)
    kind = _kind(settings.pop("kind", None))
    names = [field.name for field in fields(kind)]
    if unknown := [name for name in settings if name not in names]:
        raise InputError(f"expected settings of {kind.kind} among {', '.join(names)}, got {unknown[0]!r}")
    if fields(kind)[0].default is MISSING and names[0] not in settings:
        raise InputError(f"expected a {names[0]}, as in {kind.kind}:16, got none")
    return kind(**settings)


def _kind(name: Any) -> type[Source]:
    if name not in _KINDS:
        raise InputError(f"expected a source such as lfsr:16, cyclic:1000, bank:16 or ideal, got {name!r}")
    return _KINDS[name]


def _value(text: str) -> Any:
    if text.startswith("@"):
        try:
            return Path(text[1:]).read_text(encoding="utf-8-sig").replace(",", " ").split()
        except (OSError, UnicodeError) as error:
            raise InputError(f"expected a text file of numbers at {text[1:]} ({error})") from error
    if "/" in text:
        return [_value(piece) for piece in text.split("/")]
    with contextlib.suppress(ValueError):
        return int(text, 16 if text.startswith("0x") else 10)
    with contextlib.suppress(ValueError):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)
