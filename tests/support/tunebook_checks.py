"""Checks of syncing edited ABC tunebooks. Each runs embedded and against a server."""

import random

from support.recordings import count_statuses, encode_hum, move_file


def build_abc_tune(seed, title="", header="K:D", first_bar=""):
    """Return an ABC tune of 8 random bars. `header` ends with the K: field; `first_bar` replaces bar 1."""
    choose_random = random.Random(seed).choice
    bars = ["".join(choose_random("DEFGABcd") for _ in range(8)) for _ in range(8)]
    bars[0] = first_bar or bars[0]
    return f"X:1\nT:{title or f'Reel of {seed}'}\nL:1/8\n{header}\n{'|'.join(bars)}|\n\n"


def sync_tunebook(library, music_directory, *tunes):
    """Write `tunes` to `book.abc`, sync, and return the song ids of the changes."""
    music_directory.write_file("book.abc", "".join(tunes))
    return [change.id for change in library.sync(music_directory.path).changes]


def prune_tunebook(library, music_directory, *tunes, name="book.abc"):
    """Write `tunes` to the file `name`, and return the report of a sync that prunes."""
    music_directory.write_file(name, "".join(tunes))
    return library.sync(music_directory.path, prune=True)


def replace_tunebooks(library, music_directory, **books):
    """Replace all ABC files by `books` (tunes or seeds by file stem), and return a pruning sync's report."""
    for path in music_directory.path.glob("*.abc"):
        if path.stem not in books:
            path.unlink()
    for name, tunes in books.items():
        text = "".join(build_abc_tune(tune) if isinstance(tune, int) else tune for tune in tunes)
        path = music_directory.path / f"{name}.abc"
        if not path.exists() or path.read_text() != text:
            music_directory.write_file(path.name, text)
    return library.sync(music_directory.path, prune=True)


def get_song_ids(library):
    return {song.id for song in library.songs()}


def get_pruned_ids(library):
    return {song.id for song in library.songs(pruned=True)}


def check_unparsable_tune_is_pruned_until_it_is_repaired(library, music_directory):
    ids = sync_tunebook(library, music_directory, *map(build_abc_tune, range(4)))
    unparsable = (
        build_abc_tune(0),
        build_abc_tune(1, header="K:H"),
        build_abc_tune(2, header="K:H"),
        build_abc_tune(3),
    )
    assert count_statuses(prune_tunebook(library, music_directory, *unparsable)) == {
        "failed": 2,
        "removed": 2,
        "unchanged": 2,
    }
    for dry_run in (True, False):
        report = library.sync(music_directory.path, prune=True, dry_run=dry_run)
        assert count_statuses(report) == {"unchanged": 2}
    assert count_statuses(
        prune_tunebook(library, music_directory, build_abc_tune(0), build_abc_tune(1), build_abc_tune(3))
    ) == {"returned": 1, "unchanged": 2}
    assert (get_song_ids(library), get_pruned_ids(library)) == ({ids[0], ids[1], ids[3]}, {ids[2]})
    assert library.songs(lacking="file") == []


def check_unparsable_tune_is_restored_after_its_book_moves(library, music_directory):
    ids = sync_tunebook(library, music_directory, *map(build_abc_tune, range(3)))
    music_directory.write_file("other.abc", build_abc_tune(9))
    prune_tunebook(
        library, music_directory, build_abc_tune(0), build_abc_tune(1, header="K:H"), build_abc_tune(2)
    )
    path = move_file(music_directory.path / "book.abc", music_directory.path / "old/reels.abc")
    for _ in range(2):
        library.sync(music_directory.path, prune=True)
    assert count_statuses(
        prune_tunebook(library, music_directory, *map(build_abc_tune, range(3)), name=path)
    ) == {"returned": 1, "unchanged": 3}
    assert get_song_ids(library) > set(ids)


def check_edited_tune_keeps_its_song(library, music_directory):
    song_id, other_id = sync_tunebook(library, music_directory, build_abc_tune(0), build_abc_tune(1))
    library.edit(song_id, external_id="mine", metadata={"n": 1})
    library.keep_hum(song_id, encode_hum(0))
    for edited in (
        build_abc_tune(0, header="Q:1/2=110\nK:D"),
        build_abc_tune(0, header="K:Dm", first_bar="A,3"),
        build_abc_tune(0, "Another name", header="K:Dm transpose=5", first_bar="A,3B,"),
    ):
        assert count_statuses(prune_tunebook(library, music_directory, edited, build_abc_tune(1))) == {
            "replaced": 1,
            "removed": 1,
            "unchanged": 1,
        }
        assert get_song_ids(library) == {song_id, other_id}
    song = library.song(external_id="mine")
    assert (song.id, song.title, song.metadata) == (song_id, "Another name", {"n": 1})
    assert [reference.kind for reference in song.references] == ["hum", "song"]


def check_tunes_with_one_title_are_matched_by_melody(library, music_directory):
    ids = sync_tunebook(library, music_directory, *(build_abc_tune(seed, "Gan Ainm") for seed in range(4)))
    book = [build_abc_tune(seed, "Gan Ainm", first_bar="A8") for seed in (7, 2, 1)]
    report = prune_tunebook(library, music_directory, *book, build_abc_tune(0, "Gan Ainm"))
    assert [change.id for change in report.changes if change.status == "replaced"] == [ids[2], ids[1]]
    assert (get_song_ids(library) & set(ids), len(library.songs())) == (set(ids[:3]), 4)


def check_tune_moves_between_a_book_and_a_single_tune_file(library, music_directory):
    ids = set(sync_tunebook(library, music_directory, *map(build_abc_tune, range(3))))
    assert count_statuses(replace_tunebooks(library, music_directory, a=[1], book=[0, 2])) == {
        "moved": 1,
        "unchanged": 2,
    }
    assert count_statuses(replace_tunebooks(library, music_directory, a=[1], b=[0], c=[2])) == {
        "moved": 2,
        "unchanged": 1,
    }
    assert count_statuses(replace_tunebooks(library, music_directory, joined=[0, 1], c=[2])) == {
        "moved": 2,
        "unchanged": 1,
    }
    report = replace_tunebooks(library, music_directory, joined=[0, 1], grown=[2, 3])
    assert count_statuses(report) == {"moved": 1, "added": 1, "unchanged": 2}
    assert get_song_ids(library) > ids


def check_edited_and_moved_tune_keeps_its_song(library, music_directory):
    ids = set(sync_tunebook(library, music_directory, *map(build_abc_tune, range(3))))
    report = replace_tunebooks(
        library, music_directory, new=[0, build_abc_tune(1, first_bar="A8"), build_abc_tune(2, "Retitled")]
    )
    assert count_statuses(report) == {"moved": 1, "moved_and_retagged": 1, "replaced": 1, "removed": 1}
    faster_tunes = [build_abc_tune(seed, header="Q:1/2=110\nK:D") for seed in range(3)]
    for books in (
        {"quick": faster_tunes},
        {"a": [0], "quick": faster_tunes[1:]},
        {"a": [0, build_abc_tune(1, "Another name", first_bar="B8")], "quick": faster_tunes[2:]},
    ):
        replace_tunebooks(library, music_directory, **books)
        assert get_song_ids(library) == ids


def check_unparsable_tune_stays_pruned_across_moves(library, music_directory):
    ids, unparsable = (
        set(sync_tunebook(library, music_directory, *map(build_abc_tune, range(3)))),
        build_abc_tune(1, header="K:H"),
    )
    for books in (
        {"longer": [*range(10, 19), 0, unparsable, 2]},
        {"book": [0, 2], "other": [unparsable, 5]},
        {"book": [8, 9], "renamed": [0, unparsable, 2]},
        {"book": [0, 2], "alone": [unparsable]},
    ):
        for _ in range(2):
            replace_tunebooks(library, music_directory, **books)
            assert "Reel of 1" in [song.title for song in library.songs(pruned=True)]
    replace_tunebooks(library, music_directory, book=[0, 2], mended=[build_abc_tune(1, first_bar="A8")])
    assert get_song_ids(library) == ids


def check_pruned_song_with_external_id_merges_with_its_edited_copy(library, music_directory):
    _, song_id, _ = sync_tunebook(library, music_directory, *map(build_abc_tune, range(3)))
    library.edit(song_id, external_id="mine")
    copied_tunes = [0, build_abc_tune(1, first_bar="A8"), 2]
    changes = replace_tunebooks(library, music_directory, book=[0, 1, 2], book2=copied_tunes).changes
    [added_id] = (change.id for change in changes if change.status == "added")
    replace_tunebooks(library, music_directory, book2=copied_tunes)
    assert get_pruned_ids(library) == {song_id}
    library.merge([song_id, added_id])
    assert count_statuses(replace_tunebooks(library, music_directory, book2=copied_tunes)) == {
        "removed": 1,
        "unchanged": 3,
    }
    assert len(library.song(external_id="mine").references) == 1


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
