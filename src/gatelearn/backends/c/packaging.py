"""Write the C files of a bundle: source and header, a CMake target, and an Arduino and PlatformIO library.

`file_names` and `write` are the C back end's entries in `registry`.
"""

import io
import json
import re
import zipfile
import zlib

from gatelearn.backends import Style
from gatelearn.backends.c.source import context, write_header, write_source
from gatelearn.backends.c.stream import sketch
from gatelearn.backends.text import render
from gatelearn.errors import InputError
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit

_MAX_BYTES = 2**28  # of an archive, unpacked
_README = """# {name}

A trained model as integer C, written by gatelearn. {usage}
`src/{name}.h` gives each field's unit and range, and `examples/{example}` is a whole sketch.
"""
_USAGE = {
    "Predict": "Fill a `{name}_input`, and call `{name}_predict`.",
    "Stream": "Call `{name}_init` once, and then `{name}_push` with each sample.",
}
# A header of one of these names would hide the system's, wherever its folder is searched.
_SYSTEM_HEADERS = """alloca arduino assert complex ctype endian errno fcntl features fenv float inttypes io
    iso646 limits locale malloc math memory new setjmp signal stdarg stdatomic stdbool stddef stdint stdio
    stdlib string strings tgmath threads time uchar unistd wchar wctype"""
_VERSION_IN_HEADING = re.compile(rb"\A/\* Written by gatelearn [\w.+]+")


def file_names(style: Style) -> list[str]:
    """List the files that `write` returns. Refuse a name that would hide a system header."""
    if style.name.lower() in _SYSTEM_HEADERS.split():
        raise InputError(
            f"{style.name}.h is a system header; choose another name, such as {style.name}_model"
        )
    return [style.name + ending for ending in [".c", ".h", ".cmake"] + ["_arduino.zip"] * style.arduino]


def write(circuit: Circuit, style: Style, vectors: Points) -> dict[str, bytes]:
    """Return the files by name. They include no testbench, so `vectors` is not used."""
    source, header = write_source(circuit, style).encode(), write_header(circuit, style).encode()
    contents = [source, header, write_cmake(style)]
    if style.arduino:
        contents.append(zipped(library_files(circuit, style, source, header)))
    return dict(zip(file_names(style), contents, strict=True))


def code_in(name: str, content: bytes) -> dict[str, bytes]:
    """Return the C sources in one file of a bundle, without the version in each heading."""
    members = unzipped(content) if name.endswith(".zip") else {name: content}
    return {
        member: _VERSION_IN_HEADING.sub(b"/* Written by gatelearn", text)
        for member, text in members.items()
        if member.endswith((".c", ".h"))
    }


def write_cmake(style: Style) -> bytes:
    return render("model.cmake", name=style.name).encode()


def library_files(circuit: Circuit, style: Style, source: bytes, header: bytes) -> dict[str, bytes]:
    """Return the files of the library, by their paths in its archive."""
    name, values, example = style.name, context(circuit, style), "Stream" if circuit.stream else "Predict"
    usage = _USAGE[example].format(name=name)
    manifest = {
        "name": name,
        "version": "1.0.0",
        "description": f"A trained model as integer C. {usage.replace('`', '')}",
        "keywords": ["machine learning"],
        "frameworks": "*",
        "platforms": "*",
        "headers": f"{name}.h",
    }
    texts = {
        "library.properties": render("library.properties", **values),
        "library.json": json.dumps(manifest, indent=2) + "\n",
        "README.md": _README.format(name=name, usage=usage, example=example),
        f"examples/{example}/{example}.ino": sketch(circuit, style)
        if circuit.stream
        else render("Predict.ino", **values),
    }
    files = {path: text.encode() for path, text in texts.items()} | {
        f"src/{name}.c": source,
        f"src/{name}.h": header,
    }
    return {f"{name}/{path}": content for path, content in files.items()}


def zipped(files: dict[str, bytes]) -> bytes:
    """Make a zip archive, uncompressed and undated so that every machine writes the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, content)
    return buffer.getvalue()


def unzipped(content: bytes) -> dict[str, bytes]:
    """Return an archive's files, or none if it is damaged or too large."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                return {}
            return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError):
        return {}
