"""The environment of the library that training is measured against."""

import subprocess
import venv
from pathlib import Path

PEER = "pyTsetlinMachine==0.6.6"
_FOLDER = Path(__file__).resolve().parents[1] / ".venv-peer"


def peer_python() -> Path:
    """Makes the environment on first use, which takes a C compiler."""
    python = _FOLDER / "bin" / "python"
    if not python.exists():
        venv.create(_FOLDER, with_pip=True, symlinks=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", PEER, "numpy"], check=True
    )
    return python
