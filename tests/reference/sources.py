"""Slow twins of the random sources: a list of flip-flops, and exact fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np

from gatelearn.rng import LFSR, Cyclic


def register_states(source):
    """Stage 0 holds the newest bit."""
    width, taps = source.width, source.feedback_taps
    while True:
        stages = [source.first_state >> stage & 1 for stage in range(width)]
        for _ in range(source.length) if source.length else itertools.count():
            yield sum(bit << place for place, bit in enumerate(stages[::-1] if source.reverse else stages))
            for _ in range(source.clocks):
                if source.galois:
                    stages = [stages[-1], *stages[:-1]]
                    for tap in taps[1:]:
                        stages[width - tap] ^= stages[0]
                else:
                    stages = [sum(stages[tap - 1] for tap in taps) % 2, *stages[:-1]]


def draws(source):
    """Every `u`, for ever."""
    if isinstance(source, LFSR):
        exact = (Fraction(state, 2**source.width) for state in register_states(source))
    elif isinstance(source, Cyclic):
        values = source.values or np.random.RandomState(source.seed).uniform(size=source.length).tolist()
        exact = itertools.cycle(Fraction(str(value)) for value in values)
    else:
        exact = (Fraction(number, 2**32) for number in ideal_numbers(source.seed or 0))
    half = Fraction(getattr(source, "rounded", 0), 2)
    return (Fraction(math.floor(u * source.scale + half), source.scale) for u in exact)


def ideal_numbers(seed, start=0):
    def split_mix(value):
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    for place in itertools.count(start):
        key = split_mix((split_mix(seed) + place // 32 * 0x9E3779B97F4A7C15) % 2**64)
        mixed = (place % 32 * 0x9E3779B9 + key) % 2**32
        mixed = ((mixed ^ mixed >> 16) * 0x7FEB352D + (key >> 32)) % 2**32
        mixed = (mixed ^ mixed >> 15) * 0x846CA68B % 2**32
        yield mixed ^ mixed >> 16
