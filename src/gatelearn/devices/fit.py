"""Whether a part has room."""

from collections.abc import Mapping

from gatelearn.errors import GatelearnError


class DoesNotFit(GatelearnError):
    def __init__(self, part: str, short: Mapping[str, tuple[int, int]]) -> None:
        """`short` gives what is needed and what there is, for each resource that runs out."""
        reasons = (
            f"it needs {needs:,} {name} and has {has:,}, so {needs - has:,} too many"
            for name, (needs, has) in short.items()
        )
        super().__init__(f"it does not fit the {part}: {'; '.join(reasons)}")
        self.record = {
            "part": part,
            "fits": False,
            "excess": {name: {"needs": needs, "has": has} for name, (needs, has) in short.items()},
        }


def demand_room(part: str, needs: Mapping[str, int], room: Mapping[str, int]) -> None:
    if short := {name: (count, room[name]) for name, count in needs.items() if count > room[name]}:
        raise DoesNotFit(part, short)
