"""Builds MIDI files from (tick, event bytes) pairs, and checks the melody that is read."""

import struct

import numpy as np

from humdex.notation.midi import read_midi

MELODY_PITCHES = [72, 74, 76, 77, 79, 77, 76, 74]
BEAT_TICKS = 100  # half a second at the default tempo


def build_notes(pitches, channel=0, start=0, step=BEAT_TICKS, length=BEAT_TICKS):
    events = []
    for index, pitch in enumerate(pitches):
        tick = start + index * step
        events += [
            (tick, bytes([0x90 + channel, pitch, 90])),
            (tick + length, bytes([0x80 + channel, pitch, 0])),
        ]
    return events


def build_meta_event(kind, data, tick=0):
    return [(tick, bytes([0xFF, kind, len(data)]) + data)]


def build_message(*data, tick=0):
    return [(tick, bytes(data))]


def build_sysex(*data, tick=0):
    return build_message(0xF0, len(data) + 1, *data, 0xF7, tick=tick)


def build_pitch_bend(semitones, tick, range_semitones=2):
    value = min(round(8192 * (1 + semitones / range_semitones)), 16383)
    return build_message(0xE0, value & 0x7F, value >> 7, tick=tick)


def build_midi_file(*tracks, division=BEAT_TICKS, kind=1):
    data = struct.pack(">4sIHHH", b"MThd", 6, kind, len(tracks), division)
    for events in tracks:
        body, previous_tick = b"", 0
        for tick, event in sorted(events, key=lambda timed_event: timed_event[0]):
            delta, previous_tick = tick - previous_tick, tick
            body += bytes([0x80 | delta >> 7, delta & 0x7F] if delta > 0x7F else [delta]) + event
        body += b"\0\xff\x2f\0"
        data += struct.pack(">4sI", b"MTrk", len(body)) + body
    return data


def read_line_pitches(data):
    return [line.melody.pitch.tolist() for line in read_midi(data).lines]


def assert_reads_melody(data, expected_warning=""):
    tune = read_midi(data)
    (line,) = tune.lines
    assert line.melody.pitch.tolist() == MELODY_PITCHES
    np.testing.assert_allclose(line.melody.onset_s, np.arange(8) / 2)
    np.testing.assert_allclose(line.melody.offset_s, np.arange(1, 9) / 2)
    assert tune.warning == (expected_warning and f"Some notes may be missing: {expected_warning}.")
