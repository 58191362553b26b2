"""Settings for the whole suite: repeatable Hypothesis runs, and a Numba cache that is never stale."""

import hashlib
import os
import re
from pathlib import Path

from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parents[1]
_HOLDS_COMPILED_CODE = re.compile(rb"^\s*(@kernel|@step|(from|import) numba)\b", re.MULTILINE)


def _kernel_digest():
    """Numba notices a change to a kernel's own file, but not to the steps that it calls."""
    sources = (path.read_bytes() for path in sorted((ROOT / "src").rglob("*.py")))
    return hashlib.sha256(b"".join(filter(_HOLDS_COMPILED_CODE.search, sources))).hexdigest()[:16]


# Set before Numba is imported, and in the environment so that subprocesses share it.
# The cache does not tell code with bounds checks from code without, so each has its own folder.
_CHECKED = "-checked" if os.environ.get("NUMBA_BOUNDSCHECK") else ""
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".numba_cache" / f"{_kernel_digest()}{_CHECKED}")

# Tests run side by side, where OpenMP's spinning threads slow the boosting libraries many times over.
os.environ["OMP_NUM_THREADS"] = "1"

# No deadline or speed check: the first example of a test may have to compile a kernel.
settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")
