"""Validation of a song's label: the external id and the metadata that an application attaches to it."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from humdex.core.errors import InputError, SongNotFoundError
from humdex.results import Song
from humdex.text.normalization import replace_unprintable

Metadata = Mapping[str, Any]
EMPTY_METADATA_JSON = "{}"
MAX_EXTERNAL_ID_CHARS = 255
MAX_METADATA_BYTES = 4096  # Every search result includes its song's metadata.
MAX_METADATA_DEPTH = 16
METADATA_UNCHANGED_WARNING = (
    "The metadata was not changed, since the song has an external id. Give that id as well."
)

_TOO_DEEP_MESSAGE = f"The metadata is nested more than {MAX_METADATA_DEPTH} levels deep."


class Label(NamedTuple):
    """An external id and the JSON text of a metadata object. Either is empty if it was not supplied."""

    external_id: str = ""
    metadata: str = ""


def create_label(external_id: str | None, metadata: Metadata | None) -> Label:
    """Return the validated label of Python values. None means not supplied."""
    return Label(validate_external_id(external_id), "" if metadata is None else _serialize_metadata(metadata))


def parse_label(external_id: str, metadata_json: str) -> Label:
    """Return the validated label of text parameters. An empty string means not supplied."""
    return create_label(external_id, parse_metadata(metadata_json) if metadata_json else None)


def validate_external_id(external_id: object) -> str:
    """Return `external_id`, or "" for None. It is never normalized, since that could make two ids equal."""
    if external_id is None:
        return ""
    if not isinstance(external_id, str):
        raise InputError(f"The external id must be text, not {type(external_id).__name__}. Use str().")
    if len(external_id) > MAX_EXTERNAL_ID_CHARS:
        raise InputError(f"The external id is over the limit of {MAX_EXTERNAL_ID_CHARS} characters.")
    if external_id != replace_unprintable(external_id).strip() or "\n" in external_id or "\t" in external_id:
        raise InputError("The external id must have no control character, and no space at either end.")
    return external_id


def resolve_song_id(song_id: str, external_id: str | None, list_songs: Callable[..., Sequence[Song]]) -> str:
    """Return `song_id`, or the id of the active or pruned song with `external_id`.

    `list_songs` is the library's `songs` method.
    """
    if external_id is None:
        return song_id
    if song_id:
        raise InputError("Give a song's id or its external id, not both.")
    if matches := list_songs(external_id=external_id) or list_songs(external_id=external_id, pruned=True):
        return matches[0].id
    raise SongNotFoundError(f"No song has the external id {external_id!r}.")


def parse_metadata(text: str) -> Metadata:
    """Parse `text` as a JSON object, or raise `InputError`."""
    try:
        metadata = json.loads(text)
    except RecursionError:
        raise InputError(_TOO_DEEP_MESSAGE) from None
    except ValueError:
        metadata = None
    if not isinstance(metadata, dict):
        raise InputError('The metadata must be a JSON object, such as {"year": 1970}.')
    return metadata


def _serialize_metadata(metadata: object) -> str:
    """Return `metadata` as compact JSON. Raise `InputError` if it is invalid or too large."""
    if not isinstance(metadata, Mapping):
        raise InputError(f"The metadata must be a dict, not {type(metadata).__name__}.")
    _check_metadata_structure(metadata, MAX_METADATA_DEPTH)
    try:
        text = json.dumps(dict(metadata), ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        size_bytes = len(text.encode())
    except (TypeError, ValueError) as error:
        raise InputError(f"The metadata cannot be written as JSON: {error}.") from None
    if size_bytes > MAX_METADATA_BYTES:
        raise InputError(f"The metadata is over the limit of {MAX_METADATA_BYTES:,} bytes of JSON.")
    return text


def _check_metadata_structure(value: object, remaining_depth: int) -> None:
    """Raise `InputError` if `value` has a non-string key or is nested deeper than `remaining_depth`."""
    if not isinstance(value, Mapping | list | tuple):
        return
    if not remaining_depth:
        raise InputError(_TOO_DEEP_MESSAGE)
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        raise InputError("The metadata's keys must be text.")
    for item in value.values() if isinstance(value, Mapping) else value:
        _check_metadata_structure(item, remaining_depth - 1)
