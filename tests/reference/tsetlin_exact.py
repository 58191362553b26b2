"""Slow twins of training from a source: one draw at a time, each an exact fraction `u`, tested `u <= p`."""

import math
from collections import Counter
from fractions import Fraction

from gatelearn.rng import LFSR, LFSRBank
from tests.reference import sources
from tests.reference.tsetlin import clause_output, literals_of, type_ii, vote_sum


class NoOtherClassError(Exception):
    pass


class Serial:
    """Every decision takes the next draw."""

    def __init__(self, source):
        self.stream = sources.draws(source)

    def control(self):
        return next(self.stream)

    def turn(self, bank, clause):
        """The draw that selects the clause, and a function from a literal to its draw."""
        return next(self.stream), lambda feature, negated: next(self.stream)


class Parallel:
    """A clause reads a row of registers, all of which then step."""

    def __init__(self, source, banks, clauses, features):
        seeds = source.seeds(banks, clauses, features).tolist()
        self.clauses, self.shared = clauses, source.per == "literal"

        def registers(seeds):
            return [sources.draws(LFSR(source.width, seed=seed, clocks=source.clocks)) for seed in seeds]

        def top_bits(register):
            return (Fraction(math.floor(u * source.scale), source.scale) for u in sources.draws(register))

        if source.selector == "shared":
            self.first, *rest = registers(seeds)
            self.rows = [rest[at : at + 1 + 2 * features] for at in range(0, len(rest), 1 + 2 * features)]
        else:
            self.first, selector = top_bits(source.class_register), top_bits(source.selector_register)
            rest = registers(seeds[2:])
            self.rows = [
                [selector, *rest[at : at + 2 * features]] for at in range(0, len(rest), 2 * features)
            ]

    def control(self):
        return next(self.first)

    def turn(self, bank, clause):
        row = [next(register) for register in self.rows[0 if self.shared else bank * self.clauses + clause]]
        return row[0], lambda feature, negated: row[1 + 2 * feature + negated]


def type_i(clause, output, row, draw, s, N, boost):
    """Gives the number of draws."""
    count = 0
    for feature, value in enumerate(row):
        for negated in (1, 0) if output and not value else (0, 1):
            k = negated * len(row) + feature
            if output and bool(value) != negated:
                count += not boost
                if boost or draw(feature, negated) <= (s - 1) / s:
                    clause[k] = min(clause[k] + 1, 2 * N)
            else:
                count += 1
                if draw(feature, negated) <= 1 / s:
                    clause[k] = max(clause[k] - 1, 1)
    return count


def other_class(reader, own, classes, counts):
    for _ in range(5000):  # more than any period for which the tests expect a failure
        counts["other_class"] += 1
        if (other := math.floor(reader.control() * classes)) not in (own, classes):
            return other
    raise NoOtherClassError


def shuffled(count, draw):
    order = list(range(count))
    for last in range(count - 1, 0, -1):
        pick = min(math.floor(draw() * (last + 1)), last)
        order[last], order[pick] = order[pick], order[last]
    return order


def train(states, rows, classes, source, *, T, s, N, boost, seed, epochs, shuffle):
    """Updates `states` in place, and gives the draws of each step."""
    s, counts, shape = Fraction(str(s)), Counter(), (len(states), len(states[0]), len(rows[0]))
    reader = Parallel(source, *shape) if isinstance(source, LFSRBank) else Serial(source)
    for epoch in range(epochs):
        if shuffle == "source":
            order = shuffled(len(rows), reader.control)
            counts["shuffle"] += len(rows) - 1
        elif shuffle:
            seeded = (Fraction(n, 2**32) for n in sources.ideal_numbers(2**32 + seed, epoch << 32))
            order = shuffled(len(rows), seeded.__next__)
        else:
            order = range(len(rows))
        for index in order:
            row, own, literals = rows[index], int(classes[index]), literals_of(rows[index])
            if len(states) == 1:
                banks = [(0, own == 1)]
            else:
                banks = [(own, True), (other_class(reader, own, len(states), counts), False)]
            selected = {}
            for bank, is_own in banks:
                outputs = [clause_output(clause, literals, N, True) for clause in states[bank]]
                v = max(-T, min(T, vote_sum(outputs)))
                for j, output in enumerate(outputs):
                    u, draw = reader.turn(bank, j)
                    counts["selection"] += 1
                    if u <= Fraction(T - v if is_own else T + v, 2 * T):
                        selected[bank, j] = output, (j % 2 == 0) == is_own, draw
            for (bank, j), (output, gets_type_i, draw) in sorted(selected.items()):
                if gets_type_i:
                    counts["type_i"] += type_i(states[bank][j], output, row, draw, s, N, boost)
                else:
                    type_ii(states[bank][j], output, literals, N)
    return counts
