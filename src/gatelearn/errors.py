"""The errors that the command line reports without a traceback."""


class GatelearnError(Exception):
    """Its message says what was expected, what came, and what to do."""


class InputError(GatelearnError, ValueError):
    """The user's data, file or setting cannot be used."""


class ToolError(GatelearnError, RuntimeError):
    """An outside program is missing or failed."""


class ProofError(GatelearnError, RuntimeError):
    """A result did not pass its own check, and was not kept."""
