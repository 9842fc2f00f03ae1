"""Index snapshots: incremental updates, merging, rebuilding and concurrent readers."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.library_state import find_best_match
from support.ringtones import encode_ringtone_hum, generate_ringtone

from humdex import InputError, Library
from humdex.index import merging, snapshot
from humdex.library import indexing
from humdex.validation.options import SearchOptions


def get_segment_files(library):
    return set((library.folder / "index").glob("*.segment"))


def search_best_title(library, seed):
    return find_best_match(library, encode_ringtone_hum(seed)).title


def test_search_returns_the_song_its_shortlist_and_timings(library, ringtones):
    library.add(ringtones.write_tunes(range(5)))
    result, shortlist = library.search_with_shortlist(encode_ringtone_hum(3), top=2)
    assert result.results[0].title == "tune0003"
    assert len(result.results) <= 2
    assert "tune0003" in shortlist
    assert result.timings_ms["total"] > 0


def test_search_rejects_invalid_audio_and_a_top_of_zero(library, ringtones):
    library.add(ringtones.write_tune(3))
    for query, options in [(b"not audio", {}), (encode_ringtone_hum(3), {"top": 0})]:
        with pytest.raises(InputError):
            library.search(query, **options)


def test_adding_or_removing_one_song_does_not_rewrite_the_large_segment(library, ringtones):
    results = library.add(ringtones.write_tunes(range(60)))
    (large_segment,) = get_segment_files(library)
    library.add(ringtones.write_tune(60))
    library.remove(results[7].id)
    assert len(get_segment_files(library) - {large_segment}) == 1
    assert large_segment.exists()
    assert search_best_title(library, 60) == "tune0060"
    assert "tune0007" not in library.search_with_shortlist(encode_ringtone_hum(7))[1]
    assert library.reindex().index_segments == 1


def test_segment_count_and_size_stay_bounded(library, ringtones, monkeypatch):
    monkeypatch.setattr(merging, "_ALWAYS_MERGED_S", 0)
    for seed in range(30):
        library.add(ringtones.write_tune(seed))
        assert len(get_segment_files(library)) <= 4
    monkeypatch.setattr(indexing, "MAX_SEGMENT_S", library.stats().melody_s / 5.5)
    assert library.reindex().index_segments == 6
    assert [search_best_title(library, seed) for seed in (0, 29)] == ["tune0000", "tune0029"]


def test_changes_are_published_while_a_merge_runs(library, ringtones, monkeypatch):
    monkeypatch.setattr(merging, "_MAX_SMALL_SEGMENT_S", 50)
    first_results = library.add(ringtones.write_tunes(range(10)))
    segment_written, may_finish = threading.Event(), threading.Event()
    write_temporary_segment = indexing.write_temporary_segment

    def write_and_wait(*arguments):
        temporary_file = write_temporary_segment(*arguments)
        segment_written.set()
        assert may_finish.wait(60)
        return temporary_file

    monkeypatch.setattr(indexing, "write_temporary_segment", write_and_wait)
    library.add(ringtones.write_tunes(range(10, 20)))
    assert segment_written.wait(60)
    library.add(ringtones.write_tune(20))
    library.remove(first_results[3].id)
    with Library(library.folder) as reader:
        assert search_best_title(reader, 20) == "tune0020"
        assert len(get_segment_files(library)) == 3
        may_finish.set()
        library.close()
        assert len(get_segment_files(library)) == 2
        assert [search_best_title(reader, seed) for seed in (0, 19, 20)] == [
            "tune0000",
            "tune0019",
            "tune0020",
        ]
        assert "tune0003" not in reader.search_with_shortlist(encode_ringtone_hum(3))[1]
    assert not list((library.folder / "index").glob("*.merging"))


@settings(derandomize=True, deadline=None, max_examples=10)
@given(changes=st.lists(st.integers(-4, 6), min_size=1, max_size=8))
def test_each_line_is_live_in_exactly_one_segment(tmp_path_factory, changes):
    directory = tmp_path_factory.mktemp("changes")
    with pytest.MonkeyPatch.context() as patch, Library(directory / "library") as library:
        patch.setattr(merging, "_MAX_SMALL_SEGMENT_S", 10)
        library.add([])
        for step, change in enumerate(changes):
            for song in library.songs(limit=max(-change, 0)):
                library.remove(song.id)
            tunes = "".join(
                f"{step} {index}:d=4,o=5,b=120:c,d,e,f,g,a,b,c,d,e,f,g\n" for index in range(change)
            )
            if tunes:
                (directory / f"{step}.rtttl").write_text(tunes)
                library.add(directory / f"{step}.rtttl")
        library.close()
        parts = snapshot.load_snapshot(library.folder / "index").parts
        live_ids = [line_id for part in parts for line_id in part.live_ids]
        assert len(live_ids) == len(set(live_ids)) == library.stats().lines
        assert library.check().repairs == ()


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


CORRUPTIONS = {
    "no directory": shutil.rmtree,
    "no segment": lambda directory: next(directory.glob("*.segment")).unlink(),
    "empty segment": lambda directory: next(directory.glob("*.segment")).write_bytes(b""),
    "bit in segment": lambda directory: flip_bit(next(directory.glob("*.segment"))),
    "bit in manifest": lambda directory: flip_bit(directory / "manifest.json"),
    "foreign manifest": lambda directory: (directory / "manifest.json").write_text("[]"),
}


@pytest.mark.parametrize("corrupt_index", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_search_and_check_rebuild_a_corrupt_index(library, ringtones, corrupt_index):
    library.add([ringtones.write_tune(1), ringtones.write_tune(2)])
    library.close()
    corrupt_index(library.folder / "index")
    assert search_best_title(library, 2) == "tune0002"
    assert library.check().repairs == ()
    corrupt_index(library.folder / "index")
    report = library.check()
    assert (report.ok, len(report.repairs), len(get_segment_files(library))) == (True, 1, 1)


def test_an_index_of_another_version_is_rebuilt(library, ringtones, monkeypatch):
    library.add(ringtones.write_tune(1))
    library.close()
    old_files = get_segment_files(library)
    monkeypatch.setattr(snapshot, "INDEX_VERSION", -1)
    assert search_best_title(library, 1) == "tune0001"
    assert get_segment_files(library).isdisjoint(old_files)


def test_a_catalogue_restored_from_a_backup_ignores_the_later_index(library, ringtones, tmp_path):
    library.add(ringtones.write_tune(1))
    library.close()
    backup = shutil.copy(library.folder / "catalogue.sqlite", tmp_path)
    library.add(ringtones.write_tune(2))
    library.close()
    shutil.copy(backup, library.folder)
    library.add(ringtones.write_tune(3))
    assert search_best_title(library, 3) == "tune0003"
    assert [song.title for song in library.songs()] == ["tune0001", "tune0003"]


def test_search_works_when_the_index_directory_is_not_writable(library, ringtones):
    library.add(ringtones.write_tune(1))
    library.close()
    shutil.rmtree(library.folder / "index")
    (library.folder / "index").touch()
    assert search_best_title(library, 1) == "tune0001"


def test_searches_succeed_while_another_instance_rebuilds_the_index(library, ringtones):
    library.add(ringtones.write_tune(0))
    hum = encode_ringtone_hum(0)
    assert library.search(hum).results

    def add_and_reindex():
        with Library(library.folder) as other_library:
            for seed in range(1, 10):
                other_library.add(ringtones.write_tune(seed))
                other_library.reindex()

    with ThreadPoolExecutor(1) as threads:
        writer = threads.submit(add_and_reindex)
        while not writer.done():
            assert find_best_match(library, hum).title == "tune0000"
        writer.result()
    assert search_best_title(library, 9) == "tune0009"


def test_a_song_removed_after_the_snapshot_does_not_reduce_the_confidence(library, ringtones):
    hum = encode_ringtone_hum(1)
    same_opening = f"{generate_ringtone(1, note_count=18).strip()},{generate_ringtone(4).split(':')[2]}"
    competitor_path = ringtones.write_file("competitor.rtttl", same_opening)
    remaining, removed, *_ = library.add(
        [ringtones.write_tune(1), competitor_path, ringtones.write_tune(2), ringtones.write_tune(3)]
    )
    assert library.search(hum).status == "unsure"
    stale_searcher = library._backend._open_searcher()
    library.remove(removed.id)
    result, _ = stale_searcher.search_takes(hum, SearchOptions())
    assert (result.status, result.results[0].id) == ("match", remaining.id)
