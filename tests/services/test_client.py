"""The `humdex` command with `--server`, against a real server, compared with its embedded behaviour."""

import io
import json
import subprocess
import sys
import wave
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support import fake_microphone

from humdex.audio.synthesis import synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.ingest.sources import Source, expand_sources
from humdex.ingest.tunes import read_tunes
from humdex_client import RemoteLibrary
from humdex_client.cli import query as query_module
from humdex_client.main import cli
from humdex_client.messages import JIT_COMPILATION_NOTICE
from humdex_client.remote import backend, file_import
from humdex_client.remote.upload import MultipartUpload

TUNE = read_tunes(TUNES_PATH, None)[0]


@pytest.fixture(scope="module")
def hum_samples():
    return synthesize_hum(TUNE.lines[0].melody, transpose=-20, tempo_ratio=1.1)


@pytest.fixture
def hum(hum_samples, tmp_path):
    path = tmp_path / "hum.wav"
    path.write_bytes(encode_wav(hum_samples, 16000))
    return path


@pytest.fixture
def run_humdex(stack, monkeypatch):
    monkeypatch.setenv("HUMDEX_SERVER", stack.url)
    monkeypatch.setenv("HUMDEX_TOKEN", stack.token)

    def invoke(*arguments, exit_code=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


def parse_records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def omit_fields(records, *names):
    return [{name: value for name, value in record.items() if name not in names} for record in records]


def test_search_ranks_and_fails_as_embedded(run_humdex, stack, hum, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio")
    (tmp_path / "long.wav").write_bytes(encode_wav(np.zeros(8000 * 70, np.float32), 8000))
    invalid_files = [tmp_path / name for name in ("empty.wav", "text.wav", "long.wav", "missing.wav")]
    command = ["search", hum, *invalid_files, "--top", 5, "--json"]
    embedded = parse_records(run_humdex(*command, "--library", stack.library, exit_code=1))
    remote = parse_records(run_humdex(*command, exit_code=1))
    assert omit_fields(remote, "timings_ms") == omit_fields(embedded, "timings_ms")
    assert remote[0]["results"][0]["title"] == TUNE.title
    assert [record["status"] for record in remote[1:]] == ["error"] * 4


def test_search_plots_as_embedded(run_humdex, stack, hum, tmp_path):
    run_humdex("search", hum, "--plot", tmp_path / "remote.png")
    run_humdex("search", hum, "--plot", tmp_path / "embedded.png", "--library", stack.library)
    assert (tmp_path / "remote.png").read_bytes() == (tmp_path / "embedded.png").read_bytes()


def test_listen_sends_exactly_five_seconds(run_humdex, hum_samples, monkeypatch):
    uploads = []

    def record_upload(files, fields):
        uploads.extend(file.read() for file in files)
        return MultipartUpload(files, fields)

    monkeypatch.setattr(backend, "MultipartUpload", record_upload)
    fake_microphone.install_microphone(monkeypatch, hum_samples)
    [result] = parse_records(run_humdex("listen", "--json"))
    assert result["results"][0]["title"] == TUNE.title
    [upload] = uploads
    with wave.open(io.BytesIO(upload)) as audio:
        assert audio.getnframes() == 5 * audio.getframerate()


def test_catalogue_commands_print_as_embedded(run_humdex, stack, monkeypatch):
    monkeypatch.setattr(backend, "SONGS_PER_PAGE", 4)
    song_id = parse_records(run_humdex("list", "--json"))[0]["id"]
    for command in (["list"], ["list", "joy"], ["list", "%&?"], ["show", song_id], ["check"], ["reindex"]):
        assert run_humdex(*command).output == run_humdex(*command, "--library", stack.library).output
    remote, embedded = (
        run_humdex("stats", "--json"),
        run_humdex("stats", "--json", "--library", stack.library),
    )
    assert omit_fields(parse_records(remote), "catalogue_bytes") == omit_fields(
        parse_records(embedded), "catalogue_bytes"
    )
    for unknown_id in ("nosuchsong", "../stats", ""):
        embedded = run_humdex("show", unknown_id, "--library", stack.library, exit_code=1)
        assert run_humdex("show", unknown_id, exit_code=1).output == embedded.output


def test_evaluate_measures_as_embedded(run_humdex, stack, hum):
    queries_file = hum.with_name("queries.csv")
    queries_file.write_text(f'path,answers\nhum.wav,"{TUNE.title}"\n')
    embedded = parse_records(run_humdex("evaluate", queries_file, "--json", "--library", stack.library))
    remote = parse_records(run_humdex("evaluate", queries_file, "--json"))
    timing_fields = ("median_ms", "p99_ms", "shortlist_recall")
    assert omit_fields(remote, *timing_fields) == omit_fields(embedded, *timing_fields)
    assert (remote[0]["top1"], remote[0]["shortlist_recall"]) == (1, None)


def test_add_resume_edit_and_remove(run_humdex, hum, tmp_path, monkeypatch):
    directory = tmp_path / "music"
    directory.mkdir()
    (directory / "a.rtttl").write_text("Zigzag:d=4,o=5,b=110:c,g,d,a,e,b,f,c6,g,d,a,e\n")
    (directory / "b.mp3").write_text("not audio")
    (directory / "empty.mid").touch()
    (directory / 'Café "nuit"; 100%.rtttl').write_text(":d=4,o=5,b=110:b,c,a,d,g,e,f,f,b,c,a,d\n")
    (tmp_path / "songs.csv").write_text("path,title,artist,kind\nhum.wav,Zoë's hum,Zoë,hum\ngone.mid,,,\n")
    command = ["add", directory, "--manifest", tmp_path / "songs.csv", "--json"]
    for statuses in ({"added", "failed"}, {"skipped", "failed"}):
        remote, embedded = (
            run_humdex(*command, exit_code=1),
            run_humdex(*command, "--library", tmp_path, exit_code=1),
        )
        assert omit_fields(parse_records(remote), "id") == omit_fields(parse_records(embedded), "id")
        assert remote.stderr == embedded.stderr
        assert {record["status"] for record in parse_records(remote)} == statuses
    song_ids = [record["id"] for record in parse_records(remote) if "id" in record]
    assert len(song_ids) == 3
    assert parse_records(run_humdex("search", hum, "--json"))[0]["results"][0]["title"] in (
        "Zoë's hum",
        TUNE.title,
    )

    monkeypatch.setattr(file_import, "MultipartUpload", None)  # What the server has is not sent again.
    assert "1 already in the library" in run_humdex("add", directory / "a.rtttl").stderr
    assert "now Renamed." in run_humdex("edit", song_ids[-1], "--title", "Renamed", "--artist", "").stderr
    for song_id in song_ids:
        run_humdex("remove", song_id)
        run_humdex("show", song_id, exit_code=1)
    records = parse_records(run_humdex("search", hum, "--json"))[0]["results"]
    assert not {match["id"] for match in records} & set(song_ids)


def test_takes_and_a_hint_rank_as_embedded(run_humdex, stack, hum, hum_samples):
    second_take = hum.with_name("other.wav")
    second_take.write_bytes(encode_wav(hum_samples[16000:], 16000))
    hint = read_tunes(TUNES_PATH, None)[3].title
    command = ["search", "--takes", hum, second_take, "--json"]
    embedded = parse_records(run_humdex(*command, "--hint", hint, "--library", stack.library))
    remote = parse_records(run_humdex(*command, "--hint", hint))
    assert omit_fields(remote, "timings_ms") == omit_fields(embedded, "timings_ms")
    assert remote[0]["results"] != parse_records(run_humdex(*command))[0]["results"]
    assert not list(stack.library.glob("server/hums/*"))


def test_a_confirmed_hum_needs_the_write_token_and_its_audio_is_not_stored(
    run_humdex, stack, hum, tmp_path, monkeypatch
):
    (tmp_path / "host.rtttl").write_text("Host:d=4,o=5,b=110:c,b,d,a,e,g,f,c6,g,d,b,e\n")
    song_id = parse_records(run_humdex("add", tmp_path / "host.rtttl", "--json"))[0]["id"]
    assert "Kept the hum for Host." in run_humdex("keep", song_id, hum).stderr
    assert "already" in run_humdex("keep", song_id, hum).stderr
    assert "sound recording" in run_humdex("keep", song_id, tmp_path / "host.rtttl", exit_code=1).stderr
    assert "No song has" in run_humdex("keep", "nosuchsong", hum, exit_code=1).stderr
    records = parse_records(run_humdex("search", hum, "--json"))[0]["results"]
    assert (song_id, 2) in [(match["id"], match["hum_reference"]) for match in records]
    assert not list(stack.library.glob("uploads/*/hum"))
    assert "reference 2 (hum) of Host" in run_humdex("remove", song_id, "--reference", 2).stderr
    assert "last reference" in run_humdex("remove", song_id, "--reference", 1, exit_code=1).stderr
    run_humdex("remove", song_id)
    monkeypatch.setenv("HUMDEX_TOKEN", stack.settings.search_token)
    run_humdex("keep", records[-1]["id"], hum, exit_code=1)
    for token, has_write_access in ((stack.token, True), (stack.settings.search_token, False)):
        with RemoteLibrary(stack.url, token) as remote:
            assert remote.has_write_access() == has_write_access


def test_a_changed_retagged_or_renamed_file_is_identified_as_embedded(run_humdex, tmp_path):
    song_ids = []

    def add_tune(path):
        [remote] = parse_records(run_humdex("add", path, "--json"))
        embedded = parse_records(run_humdex("add", path, "--json", "--library", tmp_path / "library"))
        assert omit_fields([remote], "id") == omit_fields(embedded, "id")
        song_ids.append(remote["id"])
        return remote["status"], len(set(song_ids))

    tune = tmp_path / "first.rtttl"
    tune.write_text("Old:d=4,o=5,b=110:e,g,d,a,c,b,f,c6,g,d,a,e\n")
    assert add_tune(tune) == ("added", 1)
    tune.write_text("Old:d=4,o=5,b=110:e,g,d,a,c,b,f,c6,g,d,a,e,f,g\n")
    assert add_tune(tune) == ("added", 1)
    tune.write_text(tune.read_text().replace("Old", "Newer"))
    assert add_tune(tune) == ("skipped", 1)
    tune = tune.rename(tmp_path / "second.rtttl")
    assert add_tune(tune) == add_tune(tune) == ("skipped", 1)
    (tmp_path / "copy.rtttl").write_text(tune.read_text())
    assert add_tune(tmp_path / "copy.rtttl") == ("skipped", 1)
    newest_reference = parse_records(run_humdex("show", song_ids[0], "--json"))[0]["references"][-1]
    assert Path(newest_reference["path"]).read_text() == tune.read_text()
    for song_id in set(song_ids):
        run_humdex("remove", song_id)


def test_the_extractor_reaches_the_server(run_humdex, hum):
    (added,) = parse_records(
        run_humdex("add", hum, "--title", "By wavelet", "--extractor", "wavelet", "--json")
    )
    (song,) = parse_records(run_humdex("show", added["id"], "--json"))
    run_humdex("remove", added["id"])
    assert song["references"][0]["extractor"] == "wavelet"
    assert "--library" in run_humdex("extract", exit_code=2).stderr


def test_server_secrets_are_not_discovered_as_music(stack):
    records = [source.path for source in next(expand_sources([Source(stack.library)]))]
    assert (stack.settings.server_directory / "secrets/token").exists()
    assert [path for path in records if path.is_relative_to(stack.settings.server_directory)] == []


def test_the_spinner_mentions_compilation_only_when_embedded(run_humdex, stack, hum, monkeypatch):
    messages = []
    monkeypatch.setattr(query_module, "show_spinner", lambda message: nullcontext(messages.append(message)))
    run_humdex("search", hum)
    run_humdex("search", hum, "--library", stack.library)
    assert messages == [f"Searching on {stack.url}", f"Searching ({JIT_COMPILATION_NOTICE})"]


def test_a_server_url_with_a_route_gets_a_hint(run_humdex, stack, hum):
    for command in (["list"], ["search", hum]):
        assert "Omit /v1" in run_humdex(*command, "--server", f"{stack.url}/v1", exit_code=3).stderr


def test_adding_without_a_token_names_the_variable(run_humdex, hum, monkeypatch):
    monkeypatch.delenv("HUMDEX_TOKEN")
    assert "HUMDEX_TOKEN" in run_humdex("add", hum, exit_code=1).stderr
    run_humdex("search", hum)


def test_remote_commands_import_neither_numba_nor_celery(run_humdex, hum, hum_samples):
    hum.with_name("queries.csv").write_text("path,answers\nhum.wav,\n")
    script = f"""
import sys, pytest
sys.path[:] = {sys.path!r}
from support import fake_microphone
from click.testing import CliRunner
from humdex_client.cli import query as query_module
from humdex_client.main import cli
fake_microphone.install_microphone(pytest.MonkeyPatch(), [0.1, -0.1] * 40000)
commands = ["search hum.wav", "listen", "list", "stats", "evaluate queries.csv", "add gone.mid"]
print([CliRunner().invoke(cli, command, catch_exceptions=False).exit_code for command in commands])
print(sorted({{"numba", "celery", "flask", "humdex_services"}} & set(sys.modules)))
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=hum.parent, capture_output=True, text=True, timeout=60
    )
    assert process.stdout.splitlines() == ["[0, 0, 0, 0, 0, 1]", "[]"], process.stderr
