"""Random sources as a chip has them: plain descriptions, with their statistics and their cost."""

from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.costs import Cost, cost
from gatelearn.rng.cyclic import Cyclic
from gatelearn.rng.ideal import Ideal
from gatelearn.rng.lfsr import LFSR
from gatelearn.rng.quality import Statistics, delivered, statistics
from gatelearn.rng.reading import from_dict, parse
from gatelearn.rng.source import Source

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
