"""Every file that training may read. This excludes the `check` singers' hums, pop hums and sung queries."""

import csv
from pathlib import Path
from typing import NamedTuple

TUNE_GLOB = "qbsh/midi/*.mid"
HUM_GLOB = "qbsh/hums/tune/*/*.wav"
ARRANGEMENT_GLOB = "pop/midi/*.mid"
VOICE_GLOB = "stems/voice/*.opus"
BACKING_GLOB = "stems/backing/*.opus"
MIX_GLOB = "karaoke/mixes/*.opus"
PITCH_LABEL_GLOB = "karaoke/pitch/*.pv"
MUSIC_GLOB = "music/*/*.opus"
MELODY_NOTES_FILE = "melodies/notes.npz"
MELODY_TITLES_FILE = "melodies/titles.txt"
QUERY_TITLES_FILE = "pop/songs.csv"
PREVIEW_TABLE_FILE = "real/train.csv"
CHART_DIRECTORY = "real/charts"
REQUIRED_PATTERNS = (
    TUNE_GLOB,
    HUM_GLOB,
    ARRANGEMENT_GLOB,
    VOICE_GLOB,
    BACKING_GLOB,
    MIX_GLOB,
    PITCH_LABEL_GLOB,
    MUSIC_GLOB,
    MELODY_NOTES_FILE,
    MELODY_TITLES_FILE,
    QUERY_TITLES_FILE,
    PREVIEW_TABLE_FILE,
)
HUM_LABEL_FRAME_S = 0.032
MIX_LABEL_FRAME_S = 0.02


class Corpora(NamedTuple):
    """The inputs of a training run."""

    directory: Path
    soundfont: Path
    divisor: int = 1
    """A short run divides its example counts and step counts by this."""

    def find_missing_inputs(self) -> list[str]:
        """Return the required patterns that match no file, and the soundfont if it is missing."""
        missing = [
            str(self.directory / pattern) for pattern in REQUIRED_PATTERNS if not self._find_files(pattern)
        ]
        return missing if self.soundfont.is_file() else [*missing, f"the soundfont {self.soundfont}"]

    def list_tunes(self) -> list[Path]:
        """Return the MIDI tunes. Those with hums sort first."""
        return self._find_files(TUNE_GLOB)

    def list_hums(self) -> list[Path]:
        """Return the hums. Each is named after its tune, in its singer's directory, with its pitch labels."""
        return self._find_files(HUM_GLOB)[:: self.divisor]

    def list_arrangements(self) -> list[Path]:
        """Return the multitrack MIDI files."""
        return self._find_files(ARRANGEMENT_GLOB)[:: self.divisor]

    def list_karaoke_mixes(self) -> list[tuple[Path, Path]]:
        """Return (mix, pitch labels) for each take with stems. The suites' queries come from the others."""
        mixes, labels = self._map_names_to_paths(MIX_GLOB), self._map_names_to_paths(PITCH_LABEL_GLOB)
        return [
            (mixes[voice.stem], labels[voice.stem]) for voice in self._find_files(VOICE_GLOB)[:: self.divisor]
        ]

    def list_stems(self) -> list[tuple[Path, Path, Path]]:
        """Return (voice, backing, pitch labels) for each take of `list_karaoke_mixes`."""
        voices, backings = self._map_names_to_paths(VOICE_GLOB), self._map_names_to_paths(BACKING_GLOB)
        return [
            (voices[labels.stem], backings[labels.stem], labels) for _, labels in self.list_karaoke_mixes()
        ]

    def list_music_clips(self) -> list[Path]:
        """Return the unlabelled clips. Each is in a directory named after its genre."""
        return self._find_files(MUSIC_GLOB)[:: self.divisor]

    def list_charted_previews(self) -> list[tuple[Path, Path]]:
        """Return (audio, chart) for each excerpt of a commercial recording that has a karaoke chart."""
        with (self.directory / PREVIEW_TABLE_FILE).open(encoding="utf-8", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["chart"]][:: self.divisor]
        charts = self.directory / CHART_DIRECTORY
        return [(self.directory / row["path"], charts / f"{row['chart']}.txt") for row in rows]

    def _map_names_to_paths(self, pattern: str) -> dict[str, Path]:
        """Return the files that match `pattern`, keyed by file name without its suffix."""
        return {path.stem: path for path in self._find_files(pattern)}

    def _find_files(self, pattern: str) -> list[Path]:
        """Return the files that match `pattern`, sorted."""
        return sorted(self.directory.glob(pattern))
