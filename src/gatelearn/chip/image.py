"""Encode and decode a chip's memory image: everything that it has learned, and its PRNG's state.

The Verilog loads and dumps the image as 32-bit words: the automata's states `[bank, clause, bit, negated]`,
any learned weights `[class, clause]`, and then the PRNG's registers. In a dump, the upper half of each
state's word is the plan's `tag`. A chip ignores that half when it loads.

The C saves the same values as little-endian bytes, with one or two bytes per state and a CRC-32 at the end.
"""

import re
import zlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.chip.plan import STATE_BITS, ChipPlan
from gatelearn.errors import InputError
from gatelearn.tsetlin.automata import Automata

Words = NDArray[np.uint32]


def words_of(plan: ChipPlan, automata: Automata) -> Words:
    """Return the image of `automata`, with states sign-extended and no tag."""
    weights = automata.weights.ravel()[: word_counts(plan)[1]]
    parts = automata.states.swapaxes(2, 3).ravel(), weights, plan.prng.registers(automata.drawn)
    return np.concatenate(parts, dtype=np.int64).astype(np.uint32)


def dump_of(plan: ChipPlan, automata: Automata) -> Words:
    """Return the image as the chip dumps it, with the tag in each state's word."""
    words, count = words_of(plan, automata), word_counts(plan)[0]
    words[:count] = words[:count].astype(np.uint16) + np.uint32(plan.tag << STATE_BITS)
    return words


def automata_from(plan: ChipPlan, words: Words) -> Automata:
    """Decode untagged words, or raise `InputError` if their count or a value is out of range."""
    start, counts = plan.automata, word_counts(plan)
    if len(words) != sum(counts):
        raise InputError(
            f"expected the {sum(counts):,} words of this model's chip, got {len(words):,}; {_advice(plan)}"
        )
    states, weights, rest = np.split(words.view(np.int32), np.cumsum(counts[:2]))
    registers = rest.view(np.uint32).tolist()
    weights = weights.reshape(start.weights.shape).copy() if plan.learns_weights else start.weights
    for name, allowed, values in (
        ("states", plan.states, states),
        ("weights", plan.weights, weights),
        *(
            ("a register", allowed, np.array(value))
            for allowed, value in zip(plan.prng.register_ranges, registers, strict=True)
        ),
    ):
        if outside := [value for value in (int(values.min()), int(values.max())) if value not in allowed]:
            raise InputError(
                f"expected {name} from {allowed[0]:,} to {allowed[-1]:,}, got {outside[0]:,}; "
                "use the model that this chip was made from"
            )
    paired = states.reshape(*start.states.shape[:2], -1, 2).astype(start.states.dtype)
    drawn = plan.prng.to_drawn(registers, start.drawn)
    return replace(start, states=paired.swapaxes(2, 3).copy(), weights=weights, drawn=drawn)


def as_text(words: Words) -> bytes:
    """Format the words in hexadecimal, one per line."""
    return "".join(f"{word:08x}\n" for word in words.tolist()).encode()


def as_saved(plan: ChipPlan, words: Words) -> bytes:
    """Return the bytes that the C's `chip_save` writes for these words."""
    states, rest = np.split(words, word_counts(plan)[:1])
    body = states.astype(f"<u{state_bytes(plan)}").tobytes() + rest.astype("<u4").tobytes()
    return body + zlib.crc32(body, plan.identity).to_bytes(4, "little")


def has_chip_id(plan: ChipPlan, content: bytes) -> bool:
    """Tell whether a saved state's checksum, or a dump's first word, identifies this chip."""
    if len(content) == saved_bytes(plan):
        return zlib.crc32(content[:-4], plan.identity) == int.from_bytes(content[-4:], "little")
    return re.match(rb"(?i)\s*(0x)?0*%x[\da-f]{4}\b" % plan.tag, content) is not None


def read_words(plan: ChipPlan, content: bytes) -> Words:
    """Parse the bytes that the C saved, or a dump with a hexadecimal word per line, to untagged words."""
    if len(content) == saved_bytes(plan):
        checksums = (zlib.crc32(content[:-4], start) for start in (plan.identity, fingerprint(plan)))
        if int.from_bytes(content[-4:], "little") not in checksums:
            raise InputError(
                "expected a state that this model's C saved, but its checksum is wrong: it is damaged, or "
                f"from another chip; {_advice(plan)}"
            )
        count, size = word_counts(plan)[0], state_bytes(plan)
        states, rest = np.frombuffer(content, f"<i{size}", count), content[count * size : -4]
        return np.append(states.astype(np.uint32), np.frombuffer(rest, "<u4"))
    try:
        words = np.array([int(word, 16) for word in content.split()], np.uint32)
    except (ValueError, OverflowError):
        raise InputError(
            f"expected a hexadecimal word of 32 bits on each line, or the {saved_bytes(plan):,} bytes "
            f"that the C saves, got {len(content):,} other bytes; {_advice(plan)}"
        ) from None
    if len(words) == sum(counts := word_counts(plan)):  # else `automata_from` refuses them
        states = words[: counts[0]]
        if others := set(np.unique(states >> STATE_BITS).tolist()) - {plan.tag, 0, 0xFFFF}:
            raise InputError(
                f"expected a dump of this model's chip, {plan.tag:04x}, got one of another chip, "
                f"{min(others):04x}; {_advice(plan)}"
            )
        states[:] = states.astype(np.int16).astype(np.uint32)
    return words


def state_bytes(plan: ChipPlan) -> int:
    return 1 if plan.automata.n_states <= 128 else 2


def saved_bytes(plan: ChipPlan) -> int:
    states, *rest = word_counts(plan)
    return states * state_bytes(plan) + 4 * sum(rest) + 4


def fingerprint(plan: ChipPlan) -> int:
    """Return a CRC-32 of the shape and the source, which seeds the checksum in states saved by 0.2.0."""
    prng = plan.prng
    shape = plan.outputs, prng.banks, prng.clauses, prng.features, plan.automata.n_states, plan.max_weight
    source = str(prng.source) + " own" * bool(prng.selector)
    return zlib.crc32(f"{shape} {source.replace(',selector=shared', '')}".encode())  # as 0.2.0 named that


def word_counts(plan: ChipPlan) -> tuple[int, int, int]:
    """Count the image's words of states, of weights and of PRNG registers."""
    return (
        plan.automata.states.size,
        plan.automata.weights.size * plan.learns_weights,
        len(plan.prng.register_ranges),
    )


def _advice(plan: ChipPlan) -> str:
    """Say how to find the model of a chip whose image does not fit `plan`."""
    advice = "give the chip.glz of the bundle that the chip was made from"
    if plan.prng.selector:
        return f"{advice}. A bank of gatelearn 0.2.0 is now called {plan.prng.source},selector=shared"
    return advice
