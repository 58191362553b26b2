"""The sources that a study tries."""

from collections.abc import Iterable

from gatelearn.errors import InputError
from gatelearn.rng import LFSR, Cyclic, Ideal, LFSRBank, Source, parse

_LENGTHS = [5, *(step * 10**power for power in range(1, 6) for step in (1, 2, 5)), 10**6]
_WIDTHS = [*range(3, 21), 24, 32]
_KINDS: dict[str, list[Source]] = {
    "cyclic": [Cyclic(length, decimals=decimals) for decimals in (1, 2, 3, 4) for length in _LENGTHS],
    "lfsr": [LFSR(width) for width in _WIDTHS],  # cutting a register's resolution would save nothing
    "bank": [LFSRBank(width, per=per) for per in ("literal", "automaton") for width in _WIDTHS],
}
_DEFAULT = ("cyclic", "lfsr")

Wanted = Iterable[Source | str] | Source | str | None


def sources_for(wanted: Wanted) -> list[Source]:
    """Each item is a source, its text, or a kind, which stands for a sweep of that kind."""
    items = _DEFAULT if wanted is None else [wanted] if isinstance(wanted, Source | str) else wanted
    sources: list[Source] = []
    for item in items:
        if not isinstance(item, Source | str):
            raise InputError(f"expected a source such as LFSR(16), 'lfsr:16' or 'lfsr', got {item!r}")
        sources += [item] if isinstance(item, Source) else _KINDS.get(item) or [parse(item)]
    if not sources or any(isinstance(source, Ideal) for source in sources):
        raise InputError("expected one or more sources that hardware can have; the ideal one always runs")
    return list(dict.fromkeys(sources))
