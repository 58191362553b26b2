"""Render the Jinja templates, and make users' names and labels safe to write into source files.

Text from a table is reduced to an identifier, or escaped as a comment or a C string, so it can never become
code. The templates in `templates/` use `in_comment`, `c_string`, `describe` and `c_type` as filters. No type
checker sees the names in a template, but an undefined one raises when it is rendered.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gatelearn.ir.box import Box
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.outputs import Scale
from gatelearn.version import __version__

_MAX_NAME_LENGTH = 48  # C99 tells identifiers apart by their first 63 characters


def render(template: str, **values: Any) -> str:
    """Render one of the back ends' templates, named without `.jinja`."""
    return render_from("gatelearn.backends", template, values)


def render_from(package: str, template: str, values: Mapping[str, Any]) -> str:
    """Render a template from the `templates` folder of `package`."""
    return _environment(package).get_template(f"{template}.jinja").render(values, version=__version__)


def as_word(text: str) -> str:
    """Reduce text to runs of ASCII letters and digits, joined by underscores. The result may be empty."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9]+", plain))[:_MAX_NAME_LENGTH].rstrip("_")


def port_names(box: Box, prefix: str = "in") -> list[str]:
    """Give each feature a unique identifier. The prefix avoids every keyword, macro and inner name."""
    taken: dict[str, str] = {}
    for number, name in enumerate(box.names, 1):
        stem = as_word(name) or f"feature{number}"
        while stem.lower() in taken:
            stem = f"{stem}_{number}"
        taken[stem.lower()] = f"{prefix}_{stem}"
    return list(taken.values())


def in_comment(text: Any) -> str:
    """Quote text, escaping every character that could end a comment, join lines or start a directive."""
    unsafe = r"[^A-Za-z0-9 _\-.,:;()\[\]%+=<>#'/]"
    return '"' + re.sub(unsafe, lambda found: f"\\u{{{ord(found[0]):x}}}", str(text)) + '"'


def c_string(text: Any) -> str:
    """Write text as a C string literal in UTF-8, with octal escapes for all but plain characters."""
    escaped = re.sub(rb"[^A-Za-z0-9 _\-.,:+]", lambda found: b"\\%03o" % ord(found[0]), str(text).encode())
    return f'"{escaped.decode()}"'


def c_type(port: PortType) -> str:
    return "float" if port.floating else f"{port.field}_t"


def describe(feature: Feature) -> str:
    """Say what the values of a feature's port mean, for a comment in the generated code."""
    if feature.wire.floating:
        return f"{in_comment(feature.name)}: a float32{', NaN means missing' if feature.missing else ''}"
    parts = [f"{in_comment(feature.name)}: {feature.low}..{feature.high}"]
    parts += [f"{point} is {in_comment(category)}" for point, category in enumerate(feature.categories)]
    if (feature.origin, feature.step) != (0, 1):
        sign, offset = "-" if feature.offset > 0 else "+", abs(feature.offset)
        value = f"(value {sign} {offset:.15g})" if offset else "value"
        parts.append(f"reading = {feature.step!r} * {value}")
    if feature.missing:
        parts.append(f"{feature.wire.missing_value} means missing")
    return ", ".join(parts)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(package),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(in_comment=in_comment, c_string=c_string, describe=describe, c_type=c_type)
    environment.tests["scale"] = lambda labels: isinstance(labels, Scale)
    return environment
