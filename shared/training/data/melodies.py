"""The real melodies from which songs and hums are simulated."""

import csv
import re
from functools import cache

import numpy as np

from training.data.corpora import MELODY_NOTES_FILE, MELODY_TITLES_FILE, QUERY_TITLES_FILE, Corpora
from training.data.readers import read_main_line
from training.data.scores import Score, notes_to_score

# Both set by judgement.
MEDIAN_PITCH = 60
MIN_NOTE_COUNT = 30


@cache
def load_pop_melodies(corpora: Corpora) -> list[Score]:
    """Return one main line per title in `corpora`, in a fixed random order, transposed to `MEDIAN_PITCH`.

    The songs that the suites query are excluded.
    """
    with (corpora.directory / QUERY_TITLES_FILE).open(encoding="utf-8") as file:
        query_titles = re.compile(
            "|".join(row["title_pattern"] for row in csv.DictReader(file)), re.IGNORECASE
        )
    titles = (corpora.directory / MELODY_TITLES_FILE).read_text("utf-8").splitlines()
    arrays = np.load(corpora.directory / MELODY_NOTES_FILE)
    note_rows = np.column_stack([arrays["wait_10ms"] / 100, arrays["length_10ms"] / 100, arrays["pitch"]])
    songs = np.split(note_rows, arrays["note_count"].cumsum()[:-1])
    scores_by_title = {}
    for title, (inter_onset_s, duration_s, pitch) in zip(titles, map(np.transpose, songs), strict=True):
        if len(pitch) >= MIN_NOTE_COUNT and not query_titles.search(title):
            onset_s = inter_onset_s.cumsum()
            offset_s = np.minimum(onset_s + duration_s, np.append(onset_s[1:], np.inf))
            scores_by_title[_normalize_title(title)] = np.column_stack(
                [onset_s, offset_s, pitch - np.median(pitch) + MEDIAN_PITCH, onset_s]
            )
    scores = list(scores_by_title.values())
    return [scores[index] for index in np.random.default_rng(0).permutation(len(scores))[:: corpora.divisor]]


def _normalize_title(title: str) -> str:
    """Reduce `title`, of the form "ARTIST - TITLE", to the lower-case word characters of TITLE."""
    return re.sub(r"\W", "", title.split(" - ")[-1].lower())


@cache
def load_folk_melodies(corpora: Corpora) -> list[Score]:
    """Return the tunes of `corpora` that have no hums."""
    hummed_names = {path.stem for path in corpora._replace(divisor=1).list_hums()}
    paths = [path for path in corpora.list_tunes() if path.stem not in hummed_names]
    return [notes_to_score(read_main_line(path)) for path in paths[:: corpora.divisor]]
