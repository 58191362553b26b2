"""The container of a .glz file: a zip of one JSON record and the arrays that it refers to."""

import io
import json
import zipfile
from typing import Any

import numpy as np

Record = dict[str, Any]
_RECORD = "record.json"


def pack(record: Record) -> bytes:
    """The same record gives the same bytes."""
    members: dict[str, bytes] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{type(value).__name__} is not plain data")
        if value.dtype == object:
            return {"$objects": value.tolist()}
        name, buffer = f"{len(members)}.npy", io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"$array": name}

    text = json.dumps(record, default=set_aside, separators=(",", ":"))
    return zipped({_RECORD: text.encode(), **members})


def zipped(members: dict[str, bytes]) -> bytes:
    """Without the time of day."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def unpack(content: bytes) -> Record:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def fetch(entry: Record) -> Any:
            if "$array" in entry:
                return np.load(io.BytesIO(archive.read(entry["$array"])), allow_pickle=False)
            return np.array(entry["$objects"], object) if "$objects" in entry else entry

        return json.loads(archive.read(_RECORD), object_hook=fetch)


def starts_like_one(start: bytes) -> bool:
    """Whether a file that begins so is, or was before it was cut off, such a container."""
    return start.startswith(b"PK") and start[30:].startswith(_RECORD.encode())
