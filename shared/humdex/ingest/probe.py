"""Probing a file for the hashes and tags that identify it. This needs no catalogue."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from humdex.audio.source import FileHandle
from humdex.core.errors import InputError
from humdex.core.limits import MAX_LYRICS_CHARS
from humdex.ingest.cue_sheets import read_cue_sheet
from humdex.ingest.discovery import DiscoveredFile
from humdex.results import Kind, Track
from humdex.text.normalization import replace_unprintable, truncate_name


@dataclass(frozen=True)
class ProbeResult:
    """A file's hashes and tags. Only audio has a `stream_sha256` and `tracks`.

    `status` is the `fstat` result of the descriptor from which the other fields were read. For
    `untrimmed_sha256` and `warning`, see `AudioContent`.
    """

    sha256: str
    stream_sha256: str = ""
    tracks: tuple[Track, ...] = ()
    status: os.stat_result | None = field(default=None, compare=False)
    untrimmed_sha256: str = ""
    warning: str = ""

    @property
    def content_key(self) -> Hashable:
        """A key that is equal for files whose extraction would give the same tunes."""
        return self.stream_sha256 or self.sha256, tuple((track.start_s, track.end_s) for track in self.tracks)


def probe_file(path: Path, kind: Kind | None, cue_sheet: str = "") -> ProbeResult | InputError:
    """Return the hashes and tags of the file at `path`, or the reason why it cannot be read."""
    return read_unchanged(path, lambda file: read_content(file, kind, cue_sheet))


def read_unchanged[Result](path: Path, read: Callable[[FileHandle], Result]) -> Result | InputError:
    """Open `path` once and return `read(file)`, or FileChangedError if the file changed meanwhile."""
    try:
        with convert_read_errors(), FileHandle(path) as file, file.require_unchanged():
            return read(file)
    except InputError as error:
        return error


@contextmanager
def convert_read_errors() -> Iterator[None]:
    """Raise any exception of the block as an InputError, which fails only the file being read."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror}.") from error
    except Exception as error:  # A decoder's bug on one file must not end an import of thousands.
        raise InputError(f"Reading the file failed unexpectedly: {error!r}.") from error


def read_content(file: FileHandle, kind: Kind | None, cue_sheet: str = "") -> ProbeResult:
    """Read the hashes and tags of `file`. `cue_sheet` is the text of its sidecar sheet, if it has one."""
    from humdex.ingest.pitch_tracks import is_pitch_track
    from humdex.notation.reader import HEAD_BYTES, is_notation

    sha256 = file.compute_sha256()
    if is_notation(file.open_reader().read(HEAD_BYTES)) or is_pitch_track(file.open_reader()):
        return ProbeResult(sha256, status=file.status)
    from humdex.audio.tracks import read_tracks

    stream_sha256, untrimmed_sha256, tracks, warning = read_tracks(file, cue_sheet)
    if kind == "hum" and len(tracks) > 1:
        tracks = [Track(tracks[0].album, tracks[0].artist)]
    return ProbeResult(
        sha256, stream_sha256, tuple(map(sanitize_track, tracks)), file.status, untrimmed_sha256, warning
    )


def sanitize_track(track: Track) -> Track:
    """Return `track` with its names and lyrics truncated and printable."""
    names = {
        name: truncate_name(getattr(track, name)) for name in ("title", "artist", "album", "other_artists")
    }
    return replace(track, lyrics=replace_unprintable(track.lyrics[:MAX_LYRICS_CHARS]), **names)  # type: ignore[arg-type]


def read_sidecar_cue_sheet(file: DiscoveredFile) -> str:
    """Return the text of the cue sheet of `file`, or "". Raise InputError if it is unreadable."""
    return read_cue_sheet(file.cue_sheets, file.path)
