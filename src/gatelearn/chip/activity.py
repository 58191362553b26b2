"""Cycles and toggles, from simulating the written Verilog."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gatelearn.chip.plan import Plan
from gatelearn.chip.players import find_simulator, verilog_player
from gatelearn.chip.script import Script, telling_rows

_MOST_EXAMPLES, _MOST_AUTOMATA = 50, 2**19  # the latter over all examples, as waves are slow
_UNCOUNTED = re.compile(r"^(clk|rst)$|\[")


def measure_activity(plan: Plan, files: Mapping[str, bytes]) -> dict[str, Any]:
    """On rows that satisfy a clause, labelled as the model would. No stream stalls."""
    count = min(_MOST_EXAMPLES, max(1, _MOST_AUTOMATA // plan.automata.states.size))
    bits = telling_rows(plan.automata, count, np.random.default_rng(0))
    predicting, learning = Script(plan), Script(plan)
    learning.learn(bits, predicting.predict(bits))
    toggles, simulator = {}, find_simulator(plan)
    with verilog_player(plan, files, simulator, waves=True) as player:
        for name, script in (("predicting", predicting), ("learning", learning)):
            counts = player.play(bytes(script), "+steady", "+waves")
            with (player.folder / "chip.vcd").open() as waves:
                found = count_toggles(waves)
            toggles[name] = {"chip": round(found.total() / count, 1), "source": round(found[True] / count, 1)}
    cycles = {"mean": round(counts["cycles"] / count, 1), "worst": counts["worst"]}
    return {"simulator": simulator, "examples": count, "cycles": cycles, "toggles": toggles}


def count_toggles(waves: Iterable[str]) -> Counter[bool]:
    """Bits that change in a VCD file, by whether they are the source's.

    A net counts once, in the outermost module that has it. The clock and the cells of memories do not count.
    """
    lines, scopes, nets = iter(waves), list[str](), dict[str, bool]()
    for words in map(str.split, lines):
        if words[:1] == ["$scope"]:
            scopes.append(words[2] if words[1] == "module" else "")
        elif words[:1] == ["$upscope"]:
            scopes.pop()
        elif words[:1] == ["$var"] and "dut" in scopes and scopes[-1] and not _UNCOUNTED.search(words[4]):
            nets.setdefault(words[3], "source" in scopes)
        elif words[:1] == ["$enddefinitions"]:
            break
    toggles, values = Counter[bool](), dict[str, int]()
    for line in lines:
        digits, net = line[1:].split() if line[:1] == "b" else (line[:1], line[1:].strip())
        if net in nets and digits.isdigit():
            value = int(digits, 2)
            toggles[nets[net]] += (value ^ values.get(net, value)).bit_count()
            values[net] = value
    return toggles
