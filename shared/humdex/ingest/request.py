"""`ImportRequest`: one file to import, with every option that a caller can give."""

import os
from dataclasses import dataclass
from pathlib import Path

from humdex.catalogue.file_locations import format_directory_prefix, join_path
from humdex.catalogue.rows import LocationRow
from humdex.core.errors import InputError
from humdex.ingest.discovery import DiscoveredFile
from humdex.ingest.probe import ProbeResult
from humdex.ingest.sources import parse_kind, stat_regular_file
from humdex.results import Extractor, Kind
from humdex.text.normalization import replace_unprintable, truncate_name, validate_name
from humdex.validation.labels import Label
from humdex.validation.options import check_extractor


@dataclass(frozen=True)
class ImportRequest:
    """One file to import.

    Attributes:
        path: Where the file can be read now. Its last component is stored as the file's name.
        stored_path: The path to store. Empty for a client's file that was not uploaded.
        title, artist, kind, extractor, label: The user's options. Text is empty if it was not given.
        size_bytes, modified_ns, changed_ns: The stat signature of the file and its cue sheets.
        directory_prefix: The file's directory with a trailing slash, or a client's opaque equivalent.
        directory_names: The names of the directories from the import's root to the file, joined by "/".
        probe_result: The file's hashes and tags. The pipeline sets it, except in a client's lookup.
        upload_id: The upload that holds the library's own copy of the file.
        client_file_id: A client's opaque identifier of the file, which is matched instead of the path.
        previous_client_file_id: The `client_file_id` before the client renamed the file.
        is_pinned: Whether `client_file_id` identifies the song, whatever the file now contains.
        song_id: The song that gets this file as a confirmed hum.
        skip_removed: Whether to skip music that the user has removed. A sync sets it.
    """

    path: Path
    stored_path: bytes = b""
    title: str = ""
    artist: str = ""
    kind: Kind | None = None
    extractor: Extractor = "best"
    label: Label = Label()  # noqa: RUF009  Immutable.
    size_bytes: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    directory_prefix: str = ""
    directory_names: str = ""
    probe_result: ProbeResult = ProbeResult("")  # noqa: RUF009  Immutable.
    upload_id: str | None = None
    client_file_id: str | None = None
    previous_client_file_id: str | None = None
    is_pinned: bool = False
    song_id: str | None = None
    skip_removed: bool = False

    @property
    def name(self) -> str:
        """The file's name as it is stored."""
        return replace_unprintable(self.path.name)

    @property
    def is_remote(self) -> bool:
        """Whether the original file is outside the library's file system."""
        return bool(self.upload_id or not self.stored_path)

    def is_at(self, location: LocationRow) -> bool:
        """Return whether `location` is this file's. A remote file without an id is matched by its name."""
        if self.client_file_id:
            return self.client_file_id == location.client_file_id
        if location.client_file_id or (self.is_remote and location.upload_id):
            return self.is_remote and self.name == location.name
        return self.stored_path == location.path


def create_local_request(file: DiscoveredFile, label: Label) -> ImportRequest:
    """Stat the local `file` and return its request. Raise InputError for an invalid option or file."""
    title, artist = validate_name(file.title, "title"), validate_name(file.artist, "artist")
    kind = parse_kind(file.kind) if file.kind else None
    check_extractor(extractor := file.extractor or "best")
    try:
        file_stat = stat_regular_file(file.path)
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror}.") from error
    size_bytes, modified_ns = file.get_stat_signature(file_stat)
    return ImportRequest(
        file.path,
        stored_path=os.fsencode(join_path(file.directory.real_path, file.path.name)),
        title=title,
        artist=artist,
        kind=kind,
        extractor=extractor,
        label=label,
        size_bytes=size_bytes,
        modified_ns=modified_ns,
        changed_ns=file.get_change_time_ns(file_stat),
        directory_prefix=format_directory_prefix(file.directory.walked_path),
        directory_names=truncate_name(file.directory.display_path),
        skip_removed=file.skip_removed,
    )
