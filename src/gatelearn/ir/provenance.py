"""Record how a circuit was made, as typed fields.

Later passes read these fields: `verify` to repeat the translation, `predict` to read sparse rows, the
optimiser to know that LUTs are counted. Users and files see the same record as a dictionary of plain data,
which is `Circuit.facts`, the `facts` of a .glz file, and `compiled` in report.json.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

# None is a setting of these two, so each is listed as null wherever its companion is recorded.
_COMPANIONS = {"step": "form", "reject": "scores"}


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a circuit was made. A field is None unless a pass has recorded it, with `dataclasses.replace`.

    The name of a field is its key in files, so it cannot change.
    """

    route: str | None = None  # the method that gave the circuit, such as "trees" or "listing"

    # The translation. Margins are differences between the two best class scores, in the model's units.
    margin: float | None = None  # the circuit gives the model's answer wherever the difference is larger
    margin_asked: float | None = None  # the margin for which the integer arithmetic was sized
    ties_to_first: bool | None = None  # scores within rounding error of each other go to the first class
    scores: bool | None = None  # the class scores are outputs too
    reject: float | None = None  # the answer is "unsure" where the best score leads by less
    listed: bool | None = None  # the translation was made exact by enumerating the box
    exceptions: list[list[int]] | None = None  # points at which gatelearn 0.2.0 patched the translation
    clamps_because: str | None = None  # why the circuit does not cover every value of its ports
    # The `share` allowed, the `rows` that confirmed it and how many `changed`, a summary of the new `model`,
    # and the original's `fingerprint`. A cascade with approximate members has only their number, `stages`.
    approximation: dict[str, Any] | None = None
    advice: str | None = None  # a line for the user, on what approximating would save
    support_vectors: int | None = None  # how many training rows of a kernel SVM are among its constants

    # Circuits that come from other circuits, a table, a file or the search.
    stages: list[dict[str, Any]] | None = None  # the route, gates and margin of each member of a cascade
    unseen: str | None = None  # what the points outside a table give: "nearest", "zero" or "free"
    input_names: list[str] | None = None  # of the bits, in an AIGER, BLIF or PLA file
    output_names: list[str] | None = None
    lut_inputs: int | None = None  # size is counted in LUTs of so many inputs, and not in gates
    only: str | None = None  # "c" or "hdl": the one side that it was made for, and that `export` writes
    shaped_for: str | None = None  # "c", "hdl" or "both": whose size the sums favour, if not that of `only`
    fold: bool | None = None  # it was made for block RAM, with whole weights, and `export` folds it

    rtl: dict[str, Any] | None = None  # the fields of its `RtlForm`, and whether a `budget` rests on it

    # What `verify` needs, to write the same C again.
    c_form: dict[str, str] | None = None  # the `form` that measured best for a `device` and an `optimize`
    about: dict[str, str] | None = None  # the lines of the C's heading, by their titles

    # How the model was called. A range is a lowest and a highest point, and there is one for each feature.
    step: float | None = None  # what a regressor's answers are rounded to
    form: dict[str, Any] | None = None  # the fields of the model adapter's `InputFormat`
    covers_ports: bool | None = None  # the answer is the model's own for every value of the ports
    absent: str | None = None  # what an absent cell of a sparse row means: see `rows.dense`
    data_range: list[list[int]] | None = None  # where the data lie, in a box that is wider
    inlier_range: list[list[int]] | None = None  # an outlier detector answers "outlier" beyond it
    missing: float | None = None  # the reading that XGBoost takes for a missing value
    onnx_output: str | None = None  # what the user said that an ONNX graph gives
    margin_near_data: float | None = None  # a smaller margin, which is tested within `data_range`

    # Statistics, for the report.
    routes: dict[str | None, int] | None = None  # the gates that each route tried came to
    sampled: int | None = None  # random points on which the margin was measured
    sampled_ties: int | None = None
    sampled_inside_margin: int | None = None
    sampled_disagreeing: int | None = None
    rows: int | None = None  # of the data, or of the table
    points: int | None = None  # distinct points among a table's rows
    contradicted_points: int | None = None  # those whose rows have different labels
    overruled_rows: int | None = None  # rows that lost the majority vote at their point
    rows_changed_by_grid: int | None = None  # rows whose answer changes when they are quantised
    rows_disagreeing: int | None = None  # rows to which the circuit and the model give different answers
    stopped_by: str | None = None  # what ended `grow`

    # These two make a file that is loaded and saved again keep its bytes, whichever version wrote it.
    key_order: tuple[str, ...] = field(default=(), compare=False)  # as recorded; kept up automatically
    other_facts: Mapping[str, Any] = field(default_factory=dict)  # a file's unknown keys, and its nulls

    def __post_init__(self) -> None:
        order = dict.fromkeys((*self.key_order, *filter(self._is_recorded, _FACT_NAMES), *self.other_facts))
        object.__setattr__(self, "key_order", tuple(filter(self._is_recorded, order)))

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> "Provenance":
        """Return the provenance whose `as_facts` gives `facts`. The values' types are not checked."""
        known = {name: fact for name, fact in facts.items() if name in _FACT_NAMES and fact is not None}
        others = {name: fact for name, fact in facts.items() if name not in known}
        return cls(**known, key_order=tuple(facts), other_facts=others)

    def as_facts(self) -> dict[str, Any]:
        """Return what was recorded as a dictionary of plain data, in the order of recording."""
        values = {**self.other_facts, **{name: getattr(self, name) for name in _FACT_NAMES}}
        return {name: values[name] for name in self.key_order}

    def _is_recorded(self, name: str) -> bool:
        if name in self.other_facts:
            return True
        return name in _FACT_NAMES and any(
            getattr(self, each) is not None for each in (name, _COMPANIONS.get(name, name))
        )


_FACT_NAMES = tuple(each.name for each in fields(Provenance) if each.default is None)
