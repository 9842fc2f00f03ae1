"""The binary format of a stored melody: a version byte, then a zlib stream, whose checksum detects damage."""

import hashlib
import struct
import zlib
from collections.abc import Iterable

import numpy as np

from humdex.core.errors import LibraryError
from humdex.melody.line import HARMONIC_BAND_COUNT, AnalysedContour, Contour, Notes, TranscribedContour
from humdex.runtime.arrays import Float32Array

_VERSION = b"\x01"
# The type code (N: notes, C: contour, A: analysed contour, T: transcribed contour) and frame_s.
_HEADER = struct.Struct("<cd")
_COUNTS = struct.Struct("<II")  # The sizes of an analysed contour's beat and harmonic sum arrays.
_FRAME_COUNT = struct.Struct("<I")
_STEPS_PER_SEMITONE = 256
# A transcription is quantized coarsely, so that it compresses well. The index has quarter semitones.
_NOTE_STEPS_PER_SEMITONE = 8
_ONSET_STEPS = 64


def encode_melody(melody: Notes | Contour) -> bytes:
    """Serialize `melody`. A contour's pitch is quantized to 1/256 semitone, and its level to float16."""
    if isinstance(melody, Notes):
        columns = np.array([melody.onset_s, melody.offset_s, melody.pitch], "<f4")
        body = _HEADER.pack(b"N", 0) + columns.tobytes()
    else:
        steps = _quantize_values(melody.pitch, _STEPS_PER_SEMITONE)
        body = _encode_contour_header(melody) + steps + melody.level_db.astype("<f2").tobytes()
    return _VERSION + zlib.compress(body)


def decode_melody(blob: bytes) -> Notes | Contour:
    """Return the melody in `blob`. Raise `LibraryError` if it is damaged or of another version."""
    if blob[:1] != _VERSION:
        raise LibraryError("the stored melody has an unknown format")
    try:
        body = zlib.decompress(blob[1:])
    except zlib.error as error:
        raise LibraryError("the stored melody is damaged") from error
    type_code, frame_s = _HEADER.unpack_from(body)
    if type_code == b"N":
        return Notes(*np.frombuffer(body, "<f4", offset=_HEADER.size).astype(np.float32).reshape(3, -1))
    if type_code == b"A":
        return _decode_analysed_contour(body, frame_s)
    if type_code == b"T":
        return _decode_transcribed_contour(body, frame_s)
    return _decode_contour(body, _HEADER.size, frame_s)


def try_decode_melody(blob: bytes) -> Notes | Contour | None:
    """Return the melody in `blob`, or None if it is damaged. `humdex check` reports such blobs."""
    try:
        return decode_melody(bytes(blob))
    except LibraryError:
        return None


def compute_melody_checksum(blobs: Iterable[bytes]) -> str:
    """Return the hexadecimal SHA-256 of `blobs`, the encoded lines of one reference in order."""
    return hashlib.sha256(b"".join(blobs)).hexdigest()


def _quantize_values(values: Float32Array, steps_per_unit: int) -> bytes:
    """Return `values` as unsigned 16-bit multiples of 1 / `steps_per_unit`."""
    return bytes(np.rint(values * steps_per_unit).clip(0, 2**16 - 1).astype("<u2"))


def _encode_contour_header(contour: Contour) -> bytes:
    """Return the bytes before the pitch array: the header, and the arrays of a subclass of `Contour`."""
    if isinstance(contour, TranscribedContour):
        header = _HEADER.pack(b"T", contour.frame_s) + _FRAME_COUNT.pack(len(contour.pitch))
        note_steps = _quantize_values(contour.note_pitch, _NOTE_STEPS_PER_SEMITONE)
        return header + note_steps + _quantize_values(contour.onset, _ONSET_STEPS)
    if not isinstance(contour, AnalysedContour):
        return _HEADER.pack(b"C", contour.frame_s)
    beats_s, sums = contour.beats_s.astype("<f4"), contour.harmonic_sums
    header = _HEADER.pack(b"A", contour.frame_s) + _COUNTS.pack(beats_s.size, sums.size)
    return header + beats_s.tobytes() + sums.tobytes()


def _decode_analysed_contour(body: bytes, frame_s: float) -> Contour:
    """Decode a decompressed `body` with type code A."""
    beat_count, sum_count = _COUNTS.unpack_from(body, _HEADER.size)
    offset = _HEADER.size + _COUNTS.size
    beats_s = np.frombuffer(body, "<f4", beat_count, offset).astype(np.float32)
    sums = np.frombuffer(body, np.uint8, sum_count, offset + beats_s.nbytes).reshape(-1, HARMONIC_BAND_COUNT)
    contour = _decode_contour(body, offset + beats_s.nbytes + sum_count, frame_s)
    return AnalysedContour(contour.pitch, contour.level_db, frame_s, sums, beats_s)


def _decode_transcribed_contour(body: bytes, frame_s: float) -> Contour:
    """Decode a decompressed `body` with type code T."""
    (frame_count,) = _FRAME_COUNT.unpack_from(body, _HEADER.size)
    offset = _HEADER.size + _FRAME_COUNT.size
    steps = np.frombuffer(body, "<u2", 2 * frame_count, offset)
    note_steps, onset_steps = steps.reshape(2, -1)
    contour = _decode_contour(body, offset + steps.nbytes, frame_s)
    note_pitch = np.asarray(note_steps / _NOTE_STEPS_PER_SEMITONE, np.float32)
    onset = np.asarray(onset_steps / _ONSET_STEPS, np.float32)
    return TranscribedContour(contour.pitch, contour.level_db, frame_s, note_pitch, onset)


def _decode_contour(body: bytes, offset: int, frame_s: float) -> Contour:
    """Decode the pitch and level arrays that start at byte `offset` of `body`."""
    steps, levels = np.frombuffer(body, "<u2", offset=offset).reshape(2, -1)
    pitch = (steps / _STEPS_PER_SEMITONE).astype(np.float32)
    return Contour(pitch, levels.view("<f2").astype(np.float32), frame_s)
