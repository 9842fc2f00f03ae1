"""Extracting a file's tunes and encoding them for storage. This needs no catalogue."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from humdex.audio.source import FileChangedError, FileHandle
from humdex.core.errors import InputError
from humdex.ingest.probe import ProbeResult, read_unchanged
from humdex.melody.codec import compute_melody_checksum, encode_melody
from humdex.melody.line import Tune
from humdex.results import Extractor, Kind, Track
from humdex.text.normalization import replace_unprintable, truncate_name

_RINGTONE_EXTRACTORS = ("rtttl", "imelody")


@dataclass(frozen=True)
class EncodedLine:
    """A stored `Line`. `source_type` is a `SourceType` value, and `melody` is from `encode_melody`."""

    source_type: int
    name: str
    prominence: float
    duration_s: float
    melody: bytes


@dataclass(frozen=True)
class EncodedTune:
    """A `Tune` as it is stored. `track` has the title, artists and lyrics that a notation file contains."""

    kind: Kind
    track: Track
    extractor: str
    melody_sha256: str
    lines: tuple[EncodedLine, ...]
    warning: str

    @property
    def duration_s(self) -> float:
        return max((line.duration_s for line in self.lines), default=0.0)


ExtractionResult = list[EncodedTune | InputError]


def extract_file(
    path: Path, kind: Kind | None, extractor: Extractor, probe_result: ProbeResult
) -> ExtractionResult | FileChangedError:
    """Return the tunes of the file at `path`, or FileChangedError if it differs from `probe_result`."""

    def read_probed_file(file: FileHandle) -> ExtractionResult:
        if probe_result.status and probe_result.status.st_mtime_ns != file.status.st_mtime_ns:
            raise FileChangedError  # An early exit: the SHA-256 comparison below is the actual check.
        tunes = extract_tunes(file, kind, extractor, probe_result.tracks)
        if file.compute_sha256() != probe_result.sha256:
            raise FileChangedError
        return tunes

    outcome = read_unchanged(path, read_probed_file)
    if isinstance(outcome, FileChangedError) or not isinstance(outcome, InputError):
        return outcome
    return [outcome] if os.path.isfile(path) else FileChangedError()  # noqa: PTH113  It never raises.


def extract_tunes(
    file: FileHandle, kind: Kind | None, extractor: Extractor, tracks: Sequence[Track]
) -> ExtractionResult:
    """Return each tune in `file`, or the reason why it cannot be used."""
    from humdex.ingest.tunes import read_tunes

    return [
        tune if isinstance(tune, InputError) else _encode_tune(tune, kind)
        for tune in read_tunes(file, kind, extractor, tracks)
    ]


def _encode_tune(tune: Tune, kind: Kind | None) -> EncodedTune:
    """Encode the lines of `tune` and sanitize its text. Without a `kind`, its extractor determines one."""
    lines = tuple(
        EncodedLine(
            source_type=int(line.origin),
            name=truncate_name(line.name),
            prominence=float(line.prominence),
            duration_s=float(line.melody.duration_s),
            melody=encode_melody(line.melody),
        )
        for line in tune.lines
    )
    return EncodedTune(
        kind=kind or ("ringtone" if tune.extractor.startswith(_RINGTONE_EXTRACTORS) else "song"),
        track=Track(
            truncate_name(tune.title),
            truncate_name(tune.artist),
            other_artists=truncate_name("; ".join(tune.other_names)),
            lyrics=replace_unprintable(tune.lyrics),
        ),
        extractor=tune.extractor,
        melody_sha256=compute_melody_checksum(line.melody for line in lines),
        lines=lines,
        warning=replace_unprintable(tune.warning),
    )
