"""The environments of the libraries that training is measured against."""

import subprocess
import venv
from functools import cache
from pathlib import Path

PYTSETLINMACHINE = ("pyTsetlinMachine==0.6.6", "numpy")
GREEN_TSETLIN = ("green_tsetlin==1.1.0", "numpy<2")
EMLEARN = ("emlearn==0.23.2", "scikit-learn")
_ROOT = Path(__file__).resolve().parents[1] / ".venv-peer"
_FOLDERS = {PYTSETLINMACHINE: _ROOT, GREEN_TSETLIN: _ROOT / "green", EMLEARN: _ROOT / "emlearn"}


@cache
def peer_python(packages: tuple[str, str] = PYTSETLINMACHINE) -> Path:
    """Makes the environment on first use, which takes a C compiler."""
    python = _FOLDERS[packages] / "bin" / "python"
    if not python.exists():
        venv.create(_FOLDERS[packages], with_pip=True, symlinks=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", *packages], check=True
    )
    return python
