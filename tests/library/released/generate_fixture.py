"""Makes a released format's fixture. Run it with that release installed: python generate_fixture.py OUT.zip

The library has each kind of reference, made from the demo's tunes. Its server is killed, so that the newest
songs are only in the write-ahead log. One directory is synced, with a copy and a missing file.
`songs.json` is what that release lists, and `hums/` what it finds.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import requests

sys.path.insert(0, str(Path(__file__).parents[2]))
from services.stack import ServerStack

from humdex import Library
from humdex.audio.synthesis import synthesize_contour, synthesize_hum
from humdex.audio.wav import encode_wav
from humdex.demo import TUNES_PATH
from humdex.ingest.tunes import read_tunes
from humdex.melody.line import Notes

RATE_HZ = 16000
HUM_RATE_HZ = 8000


def encode_recording(notes):
    """Return a WAV file of `notes` mixed with a sustained chord and white noise."""
    melody_samples = synthesize_contour(
        Notes(notes.onset_s, notes.offset_s, notes.pitch - 12).to_contour(), RATE_HZ
    )
    drone = sum(np.sin(2 * np.pi * hz * np.arange(len(melody_samples)) / RATE_HZ) for hz in (98, 123.5, 147))
    mix = 0.8 * melody_samples + 0.03 * drone + np.random.default_rng(0).normal(0, 0.06, len(melody_samples))
    return encode_wav(mix.astype(np.float32), RATE_HZ)


def encode_hum(notes, transpose=-17):
    return encode_wav(synthesize_hum(notes, seconds=6, transpose=transpose, rate_hz=HUM_RATE_HZ), HUM_RATE_HZ)


def upload_file(stack, path, name, content):
    job = requests.post(f"{stack.url}{path}", headers=stack.auth, files={"audio": (name, content)}).json()
    job = requests.get(f"{stack.url}/v1/jobs/{job['id']}?wait=30", headers=stack.auth).json()
    return job["result"]["results"][0]["id"]


def main(output_path, work_directory):
    texts = [line for line in TUNES_PATH.read_text().splitlines() if line.count(":") == 2]
    notes = [tune.lines[0].melody for tune in read_tunes(TUNES_PATH, None)]
    music_directory, archive_directory = work_directory / "music", work_directory / "kept"
    (archive_directory / "hums").mkdir(parents=True)
    music_directory.mkdir()
    (music_directory / "tunes.rtttl").write_text("\n".join(texts[4:12]))
    for index, name in enumerate(("recording.wav", "hmm.wav")):
        (music_directory / name).write_bytes(encode_recording(notes[index]))
    (music_directory / "hummed.wav").write_bytes(encode_hum(notes[2], -12))
    with Library(work_directory / "library") as library:
        ids = {
            0: library.add(music_directory / "recording.wav")[0].id,
            1: library.add(music_directory / "hmm.wav", extractor="hmm")[0].id,
            2: library.add(music_directory / "hummed.wav", kind="hum", title="Hummed", artist="Me")[0].id,
            4: library.add(music_directory / "tunes.rtttl")[0].id,
        }
        library.edit(ids[0], title="Enregistré", artist="Quelqu'un")
        library.edit(ids[4], external_id="tune/4", metadata={"latitude": 51.507351, "tags": ["é", None]})
        (music_directory / "copy.rtttl").write_text(texts[5])
        (music_directory / "missing.rtttl").write_text(texts[12])
        library.sync(music_directory)
        (music_directory / "missing.rtttl").unlink()
        library.sync(music_directory)
    with ServerStack(work_directory) as stack:
        ids[3] = upload_file(stack, "/v1/songs", "sent.rtttl", texts[3].encode())
        upload_file(stack, f"/v1/songs/{ids[4]}/hums", "hum.wav", encode_hum(notes[4], -14))
    shutil.copytree(
        work_directory / "library",
        archive_directory / "library",
        ignore=shutil.ignore_patterns("server", "*.lock"),
    )
    shutil.move(music_directory / "tunes.rtttl", archive_directory)
    shutil.rmtree(music_directory)  # Where the fixture is opened, no source file is at its stored path.
    with Library(work_directory / "library") as library:
        details = [asdict(library.song(song.id)) for song in library.songs()]
        for index, song_id in ids.items():
            (archive_directory / f"hums/{song_id}.wav").write_bytes(encode_hum(notes[index]))
            assert (match := library.search(encode_hum(notes[index])).results[0]).id == song_id, (
                index,
                match,
            )
    (archive_directory / "songs.json").write_text(json.dumps(details, indent=1))
    shutil.make_archive(output_path.with_suffix(""), "zip", archive_directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]).absolute(), Path(directory))
