"""The chip's four streams."""

from gatelearn.chip.plan import WORD, Plan


def ports(plan: Plan) -> list[tuple[str, int, bool]]:
    """Each one's name and width, and whether it is an input. `clk` and `rst` are left out."""
    label = (plan.classes - 1).bit_length()
    streams = {
        "s": (True, {"op": 2, "features": plan.dice.features, "label": label}),
        "m": (False, {"class": label}),
        "l": (True, {"data": WORD}),
        "d": (False, {"data": WORD}),
    }
    return [
        (f"{prefix}_{name}", bits, inwards != (name == "ready"))
        for prefix, (inwards, data) in streams.items()
        for name, bits in ({"valid": 1, "ready": 1} | data).items()
    ]
