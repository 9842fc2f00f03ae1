"""Creating the `AddResult` of one imported track."""

from humdex.catalogue.rows import JoinedLocationRow, SongRow
from humdex.ingest.request import ImportRequest
from humdex.ingest.resolver import get_label_changes
from humdex.results import AddChange, AddResult
from humdex.text.normalization import format_printable_path
from humdex.validation.labels import METADATA_UNCHANGED_WARNING

DUPLICATE_REASON = "Already in the library."
REPAIRED_REASON = "Its stored melody was damaged, and has been read again."


def create_added_result(
    request: ImportRequest, song: SongRow, reason: str, change: AddChange | None = None
) -> AddResult:
    """Return the result of a track that was added to `song`. `reason` may be empty."""
    reason = f"{reason.strip()} {_get_metadata_warning(request, song)}".strip()
    path = format_printable_path(request.path)
    return AddResult(path, "added", song.id, song.title, song.artist, reason or None, change)


def create_skipped_result(
    request: ImportRequest, location: JoinedLocationRow, change: AddChange | None = None
) -> AddResult:
    """Return the result of a track whose content `location` already has."""
    reason = _get_metadata_warning(request, location) or DUPLICATE_REASON
    path = format_printable_path(request.path)
    return AddResult(
        path, "skipped", location.song_id, location.song_title, location.song_artist, reason, change
    )


def create_removed_result(request: ImportRequest) -> AddResult:
    """Return the result of a track that a sync skips because of its tombstone."""
    reason = "Its song was removed. `humdex add` adds the file again."
    return AddResult(format_printable_path(request.path), "skipped", reason=reason, change="ignored")


def _get_metadata_warning(request: ImportRequest, song: SongRow | JoinedLocationRow) -> str:
    """Return a warning if `song` does not get the metadata of `request`, and otherwise ""."""
    is_different = request.label.metadata not in ("", song.metadata)
    is_ignored = is_different and "metadata" not in get_label_changes(request, song.external_id)
    return METADATA_UNCHANGED_WARNING if is_ignored else ""
