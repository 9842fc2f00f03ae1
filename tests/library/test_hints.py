"""Text hints: the prior boost that each song gets, and its effect on the ranking."""

import math
import shutil

import pytest
from support.library_state import execute_sql, find_best_match
from support.ringtones import RingtoneDirectory, encode_ringtone_hum, generate_ringtone

from humdex import InputError, Library, Source
from humdex.catalogue.songs import get_song_titles
from humdex.catalogue.text_search import compute_prior_boosts
from humdex.match import search as engine

NAMES = [("Yesterday", "The Beatles"), ("Help!", "The Beatles"), ("Déjà Vu", "Beyoncé"), ("Don't Stop", "")]
NAMES += [(f"Number {index}", "The Crowd") for index in range(56)]


@pytest.fixture(scope="module")
def hint_library(tmp_path_factory):
    """A library of the 60 `NAMES`, which tests must not change."""
    directory = tmp_path_factory.mktemp("hints")
    ringtones = RingtoneDirectory(directory / "ringtones")
    with Library(directory / "library") as library:
        library.add([Source(ringtones.write_tune(seed), *name) for seed, name in enumerate(NAMES)])
        yield library


@pytest.fixture
def library(hint_library, tmp_path):
    """A private copy of `hint_library`."""
    with Library(shutil.copytree(hint_library.folder, tmp_path / "library")) as library:
        yield library


def get_boosts_by_title(library, hint):
    boosts = compute_prior_boosts(library._backend.catalogue, hint) or {}
    return dict(zip(get_song_titles(library._backend.catalogue, list(boosts)), boosts.values(), strict=True))


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ("BEATLES", {"Yesterday": math.log(30), "Help!": math.log(30)}),
        ("vu, beyonce deja", {"Déjà Vu": math.log(60)}),
        ("dont stop", {"Don't Stop": math.log(60)}),
    ],
)
def test_the_boost_is_the_log_of_the_song_count_over_the_matching_count(hint_library, hint, expected):
    assert get_boosts_by_title(hint_library, hint) == pytest.approx(expected)


def test_a_misspelt_word_gives_a_smaller_boost(hint_library):
    assert 2 < get_boosts_by_title(hint_library, "beatels")["Help!"] < math.log(30)


def test_a_song_that_matches_more_words_gets_a_larger_boost(hint_library):
    boosts = get_boosts_by_title(hint_library, "yesterday beatles")
    assert boosts["Yesterday"] > 2 * boosts["Help!"]


@pytest.mark.parametrize("hint", ["zzzzz", "the zzzzz", "?!", " "])
def test_a_hint_without_a_distinctive_match_boosts_no_song(hint_library, hint):
    assert get_boosts_by_title(hint_library, hint) == {}


def test_a_hint_matches_lyrics(library):
    lyrics = "under purple lanterns, we row"
    execute_sql(library.folder, "UPDATE songs SET lyrics_words = ? WHERE title = 'Number 7'", [lyrics])
    assert list(get_boosts_by_title(library, "purple lantern")) == ["Number 7"]


def test_a_hint_matches_the_edited_title_and_not_the_old_one(library):
    library.edit(library.songs("help")[0].id, title="Girl")
    assert list(get_boosts_by_title(library, "girl")) == ["Girl"]
    assert get_boosts_by_title(library, "help") == {}


def test_a_hint_decides_between_songs_that_share_the_hummed_passage(library, ringtones):
    shared_opening = generate_ringtone(500).strip()
    for title, ending in (("Original", "4c,4c,4g,4g"), ("Cover", "4b,4a,4e,4d")):
        library.add(ringtones.write_file(f"{title}.rtttl", f"{shared_opening},{ending}"), title=title)
    hum = encode_ringtone_hum(500)
    for first, second in (("Original", "Cover"), ("Cover", "Original")):
        assert [match.title for match in library.search(hum, hint=first, top=2).results] == [first, second]
    assert find_best_match(library, hum, hint="yesterday").title in ("Original", "Cover")


def test_a_hint_adds_its_boost_to_the_score_of_its_song_only(hint_library, monkeypatch):
    scores, select_best_pass = [], engine.select_best_pass

    def record_first_pass(passes):
        for ranking in (passes[0].unhinted_ranking, passes[0].ranking):
            titles = get_song_titles(hint_library._backend.catalogue, ranking.alignments.song_key.tolist())
            scores.append(dict(zip(titles, ranking.scores.tolist(), strict=True)))
        return select_best_pass(passes)

    monkeypatch.setattr(engine, "select_best_pass", record_first_pass)
    unknown_hum = encode_ringtone_hum(999)
    first, *_, last = hint_library.search(unknown_hum).results
    tenth_title = last.title
    assert tenth_title in [
        match.title for match in hint_library.search(unknown_hum, hint=tenth_title).results[:5]
    ]
    # A hinted song is searched exhaustively and uses candidate slots, so the candidates may differ.
    _, unhinted_scores, exhaustive_scores, hinted_scores = scores
    assert exhaustive_scores[tenth_title] >= unhinted_scores[tenth_title] - 0.1
    assert exhaustive_scores[first.title] == pytest.approx(unhinted_scores[first.title], abs=1e-3)
    assert hinted_scores == pytest.approx(
        exhaustive_scores | {tenth_title: exhaustive_scores[tenth_title] + math.log(60)}, abs=1e-3
    )


def test_a_hint_that_matches_no_song_changes_no_result(hint_library):
    unknown_hum = encode_ringtone_hum(999)
    assert hint_library.search(unknown_hum, hint="zzzzz").results == hint_library.search(unknown_hum).results


def test_a_boost_alone_cannot_make_a_match(hint_library, monkeypatch):
    unknown_hum = encode_ringtone_hum(999)
    # A boost of 30 exceeds log(song count) for any library.
    monkeypatch.setattr(
        "humdex.catalogue.text_search.compute_prior_boosts",
        lambda *arguments: dict.fromkeys(compute_prior_boosts(*arguments), 30.0),
    )
    for hint in ("yesterday", "help", "deja vu"):
        assert hint_library.search(unknown_hum, hint=hint).status == "unsure"
    assert hint_library.search(encode_ringtone_hum(0), hint="yesterday").status == "match"


def test_only_a_few_hinted_songs_are_searched_exhaustively():
    boosts = dict.fromkeys(range(300), 2.0)
    assert engine.select_exhaustive_songs(boosts | {7: 5.0}) == [7]
    assert engine.select_exhaustive_songs({1: 2.0, 2: 2.0}) == [1, 2]


def test_invalid_takes_and_overlong_hints_are_rejected_with_the_cause(hint_library):
    hum = encode_ringtone_hum(0)
    for query, hint, message in [
        ([], "", "1 to 4 takes"),
        ([hum] * 5, "", "1 to 4 takes"),
        ([hum, b"not audio"], "", "take 2: "),
        (hum, " ".join(map(str, range(33))), "32 words"),
    ]:
        with pytest.raises(InputError, match=message):
            hint_library.search(query, hint=hint)


@pytest.mark.parametrize("hint", ["acdc", "ac dc", "AC/DC", "ac-dc"])
def test_punctuation_in_a_name_is_optional(library, hint):
    library.edit(library.songs("help")[0].id, artist="AC/DC")
    assert get_boosts_by_title(library, hint) == pytest.approx({"Help!": math.log(60)})


def test_words_that_match_no_song_reduce_the_boost_only_slightly(hint_library):
    boosts = get_boosts_by_title(hint_library, "that old beatles song I think")
    assert set(boosts) == {"Yesterday", "Help!"}
    assert boosts["Help!"] > 0.7 * math.log(30)


@pytest.mark.parametrize("method", ["wavelet", "dtw", "hmm", "hmm-paper"])
def test_only_the_method_best_accepts_a_hint(hint_library, method):
    with pytest.raises(InputError, match="only with the method best"):
        hint_library.search(b"", hint="help", method=method)


def test_a_hint_never_lowers_the_rank_of_its_song(hint_library):
    unknown_hum = encode_ringtone_hum(999)
    for rank, match in enumerate(hint_library.search(unknown_hum).results):
        hinted_results = hint_library.search(unknown_hum, hint=match.title).results
        assert match.id in [hinted_match.id for hinted_match in hinted_results[: rank + 1]]
