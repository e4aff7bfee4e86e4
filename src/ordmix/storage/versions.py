"""The format version and the checksum of a saved document."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from ordmix.storage.schema_v2 import VERSION


class NewerFormatError(ValueError):
    """The file is intact, but a later release wrote it."""


def read_version(content: dict[str, Any]) -> int:
    """Return the version of a fit's JSON object, if this release can read it."""
    if content["format"] != "ordmix":
        raise ValueError(f"its format is {content['format']!r}")
    if content["version"] > VERSION:
        raise NewerFormatError(
            f"This model was saved in format version {content['version']}, by a newer ordmix; this "
            f"one reads up to version {VERSION}. Upgrade ordmix."
        )
    return int(content["version"])


def add_checksum(content: dict[str, Any], buffers: Iterable[bytes] = ()) -> dict[str, Any]:
    return content | {"checksum": _compute_checksum(content, buffers)}


def verify_checksum(content: dict[str, Any], buffers: Iterable[bytes] = ()) -> dict[str, Any]:
    """Return `content` without its key `checksum`, which must match it and `buffers`."""
    rest = {key: value for key, value in content.items() if key != "checksum"}
    if content["checksum"] != _compute_checksum(rest, buffers):
        raise ValueError("its content does not match its checksum")
    return rest


def _compute_checksum(content: dict[str, Any], buffers: Iterable[bytes]) -> str:
    """The digest ignores the layout of the JSON text and the order of its keys."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for buffer in buffers:
        digest.update(buffer)
    return digest.hexdigest()
