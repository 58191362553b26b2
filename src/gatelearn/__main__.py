"""`python -m gatelearn`."""

from gatelearn.cli.main import main

main()
