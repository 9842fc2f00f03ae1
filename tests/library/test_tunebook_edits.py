"""A tune keeps its song id when its tunebook is edited, split, joined or moved."""

import os

import pytest
from support import tunebook_checks
from support.recordings import count_statuses
from support.tunebook_checks import (
    build_abc_tune,
    get_pruned_ids,
    get_song_ids,
    prune_tunebook,
    replace_tunebooks,
    sync_tunebook,
)

from humdex.catalogue import ngram_similarity


@pytest.mark.parametrize("check", tunebook_checks.CHECKS)
def test_embedded(library, music_directory, check):
    check(library, music_directory)
    assert library.check().problems == ()


def test_a_tune_that_add_could_not_parse_is_pruned_and_not_deleted(library, music_directory):
    ids = sync_tunebook(library, music_directory, build_abc_tune(0), build_abc_tune(1))
    library.add(music_directory.write_file("book.abc", build_abc_tune(0) + build_abc_tune(1, header="K:H")))
    library.sync(prune=True)
    assert (get_song_ids(library), get_pruned_ids(library)) == ({ids[0]}, {ids[1]})


def test_an_unparsable_tune_is_restored_by_a_version_with_other_notes(library, music_directory):
    ids = sync_tunebook(library, music_directory, build_abc_tune(0, "Air"), build_abc_tune(1, "Air"))
    prune_tunebook(library, music_directory, build_abc_tune(0, "Air"), build_abc_tune(1, "Air", header="K:H"))
    prune_tunebook(
        library,
        music_directory,
        build_abc_tune(0, "Air"),
        build_abc_tune(1, "Air", header="K:Bm", first_bar="B4"),
    )
    assert get_song_ids(library) == set(ids)


def test_a_single_tune_file_keeps_its_song_after_a_tempo_change(library, music_directory):
    ids = sync_tunebook(library, music_directory, build_abc_tune(0))
    prune_tunebook(library, music_directory, build_abc_tune(0, header="Q:1/2=110\nK:D"))
    assert get_song_ids(library) == set(ids)


def test_the_more_similar_of_two_variants_keeps_the_song(library, music_directory):
    song_id, _ = sync_tunebook(library, music_directory, build_abc_tune(0, "Air"), build_abc_tune(1))
    variant, edited = (
        build_abc_tune(0, "Air", first_bar="A8|B8|ABcd dcBA"),
        build_abc_tune(0, "Air", header="Q:1/4=200\nK:D"),
    )
    added, replaced = sync_tunebook(library, music_directory, variant, edited, build_abc_tune(1))[:2]
    assert added != replaced == song_id


def test_a_new_variant_does_not_join_an_earlier_version_of_a_tune(library, music_directory):
    song_id, _ = sync_tunebook(library, music_directory, build_abc_tune(0, "Air"), build_abc_tune(1))
    sync_tunebook(
        library, music_directory, edited := build_abc_tune(0, "Air", first_bar="A8"), build_abc_tune(1)
    )
    assert (
        sync_tunebook(
            library, music_directory, edited, build_abc_tune(0, "Air", first_bar="B4d4"), build_abc_tune(1)
        )[0]
        != song_id
    )


def test_an_unparsable_book_restored_with_its_old_mtime_is_read_again(library, music_directory):
    sync_tunebook(library, music_directory, build_abc_tune(0), build_abc_tune(1))
    original_mtime_ns = (music_directory.path / "book.abc").stat().st_mtime_ns
    prune_tunebook(
        library, music_directory, build_abc_tune(0), build_abc_tune(1, header="K:H"), build_abc_tune(2)
    )
    os.utime(
        music_directory.write_file("book.abc", build_abc_tune(0) + build_abc_tune(1)),
        ns=(original_mtime_ns, original_mtime_ns),
    )
    assert count_statuses(library.sync(prune=True)) == {"returned": 1, "removed": 1, "unchanged": 1}


def test_one_melody_with_two_titles_stays_two_songs_when_its_book_is_split(library, music_directory):
    ids = sync_tunebook(library, music_directory, build_abc_tune(0, "Air"), build_abc_tune(0, "Lament"))
    changes = replace_tunebooks(
        library, music_directory, a=[build_abc_tune(0, "Air")], b=[build_abc_tune(0, "Lament")]
    ).changes
    assert [(change.status, change.id) for change in changes] == [("moved", song_id) for song_id in ids]


def test_an_edited_tune_keeps_its_song_although_a_deleted_variant_is_more_similar(library, music_directory):
    report = replace_tunebooks(
        library, music_directory, mine=[0, 1], theirs=[build_abc_tune(0, first_bar="A8"), 2]
    )
    song_id = report.changes[0].id
    changes = replace_tunebooks(
        library, music_directory, mine=[build_abc_tune(0, first_bar="A7B"), 1]
    ).changes
    assert [change.id for change in changes if change.status == "replaced"] == [song_id]
    assert song_id in get_song_ids(library)


def test_a_song_on_an_unmounted_drive_is_not_replaced_by_a_new_tune(library, music_directory, tmp_path):
    (drive := tmp_path / "drive").mkdir()
    (drive / "book.abc").write_text(build_abc_tune(0) + build_abc_tune(1))
    music_directory.write_file("own.abc", build_abc_tune(2))
    library.sync([drive, music_directory.path])
    drive.rename(tmp_path / "unmounted")
    music_directory.write_file(
        "new.abc", build_abc_tune(0, "Other words") + build_abc_tune(1, first_bar="A8")
    )
    assert count_statuses(library.sync(prune=True)) == {"added": 2, "unreachable": 1, "unchanged": 1}


def test_a_restored_book_regains_a_tune_that_had_moved_to_another_book(library, music_directory, tmp_path):
    ids = sync_tunebook(library, music_directory, *map(build_abc_tune, range(3)))
    (music_directory.path / "book.abc").rename(tmp_path / "deleted")
    library.add(other_book := music_directory.write_file("set.abc", build_abc_tune(1) + build_abc_tune(4)))
    (tmp_path / "deleted").rename(music_directory.path / "book.abc")
    library.sync()
    other_book.unlink()
    library.sync(prune=True)
    assert get_song_ids(library) == set(ids)


def test_a_moved_and_retitled_tune_keeps_its_external_id(library, music_directory):
    song_id = replace_tunebooks(library, music_directory, a=[0, 1], z=[2, 3]).changes[-1].id
    library.edit(song_id, external_id="three")
    replace_tunebooks(
        library,
        music_directory,
        a=[0, 1, build_abc_tune(3, "Renamed")],
        z=[2, build_abc_tune(5, "A longer title")],
    )
    assert library.song(external_id="three").id == song_id


def test_backup_and_auxiliary_files_of_score_editors_are_ignored(library, music_directory):
    for name in ("book.abc", "book.abc~", "#book.abc#", "book.abh"):
        music_directory.write_file(name, build_abc_tune(0))
    for suffix in ("fmt", "mscz", "mscx", "sib", "mus", "musx", "ly", "ps"):
        music_directory.write_file(f"book.{suffix}", b"\0\1\2")
    assert count_statuses(library.sync(music_directory.path)) == {"added": 1}


def test_editing_many_tunes_with_one_title_needs_a_linear_number_of_comparisons(
    library, music_directory, monkeypatch
):
    ids = sync_tunebook(library, music_directory, *(build_abc_tune(seed, "Gan Ainm") for seed in range(200)))
    comparisons, count_shared = [], ngram_similarity.compute_dice_coefficient
    monkeypatch.setattr(
        ngram_similarity,
        "compute_dice_coefficient",
        lambda *arguments: comparisons.append(1) or count_shared(*arguments),
    )
    book = (
        build_abc_tune(seed, "Gan Ainm", header="Q:1/2=110\nK:D", first_bar="A8")
        for seed in reversed(range(200))
    )
    assert sync_tunebook(library, music_directory, *book)[:200] == ids[::-1]
    assert len(comparisons) <= 8 * 200
