"""Converts the fields that a client sends with a file to an `ImportRequest`.

An upload and a lookup take the same two steps. An upload's job stores the options between them.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from humdex.ingest.probe import ProbeResult, sanitize_track
from humdex.ingest.request import ImportRequest
from humdex.ingest.sources import parse_kind
from humdex.library.file_names import sanitize_file_name
from humdex.results import Extractor, Kind, Track
from humdex.text.normalization import replace_unprintable, truncate_name, validate_name
from humdex.validation.labels import Label, parse_label

# The keys are stored in job rows, so they must not change.
_REQUEST_FIELD_BY_OPTION = {
    "title": "title",
    "artist": "artist",
    "kind": "kind",
    "extractor": "extractor",
    "origin": "client_file_id",
    "renamed_from": "previous_client_file_id",
    "within": "directory_prefix",
    "folders": "directory_names",
    "modified_ns": "modified_ns",
    "changed_ns": "changed_ns",
    "skip_removed": "skip_removed",
    "song_id": "song_id",
}


def validate_import_options(
    *,
    title: str = "",
    artist: str = "",
    kind: Kind | None = None,
    extractor: Extractor = "best",
    external_id: str = "",
    metadata: str = "",
    client_file_id: str = "",
    renamed_from: str = "",
    within: str = "",
    folders: str = "",
    modified_ns: int = 0,
    changed_ns: int = 0,
    skip_removed: bool = False,
    cue_sheet: str = "",
) -> dict[str, Any]:
    """Return the fields of the HTTP API's upload form as JSON-compatible options. Raises InputError."""
    return {
        "title": validate_name(title, "title"),
        "artist": validate_name(artist, "artist"),
        "kind": parse_kind(kind) if kind else None,
        "extractor": extractor,
        **parse_label(external_id, metadata)._asdict(),
        "origin": validate_name(client_file_id, "origin") or None,
        "renamed_from": validate_name(renamed_from, "earlier origin") or None,
        "within": within,
        "folders": truncate_name(folders),
        "modified_ns": modified_ns,
        "changed_ns": changed_ns,
        "skip_removed": skip_removed,
        "cue_sheet": replace_unprintable(cue_sheet.replace("\r", "\n")),
    }


def create_client_request(path: Path, options: Mapping[str, Any], **fields: Any) -> ImportRequest:
    """Return the request for `path`, with further `fields`. Non-empty validated `options` override them."""
    fields |= {field: options[name] for name, field in _REQUEST_FIELD_BY_OPTION.items() if options.get(name)}
    label = Label(options.get("external_id", ""), options.get("metadata", ""))
    return ImportRequest(path, label=label, **fields)


def create_lookup_request(
    *, name: str, sha256: str, stream_sha256: str, tracks: Sequence[Track], size_bytes: int, **fields: Any
) -> ImportRequest:
    """Return the request for the file `name`, which the client has probed and not uploaded.

    `fields` are those of `validate_import_options`. `stream_sha256` and `tracks` count only together.
    """
    tracks = tuple(map(sanitize_track, tracks)) if stream_sha256 else ()
    sha256, stream_sha256 = (validate_name(text, "sha256").lower() for text in (sha256, stream_sha256))
    return create_client_request(
        Path(sanitize_file_name(name)),
        validate_import_options(**fields),
        size_bytes=size_bytes,
        probe_result=ProbeResult(sha256, stream_sha256 if tracks else "", tracks),
    )
