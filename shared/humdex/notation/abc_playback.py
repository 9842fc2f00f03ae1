"""Convert the events of a parsed ABC tune to notes with times in seconds."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from humdex.core.errors import InputError
from humdex.core.limits import MAX_ABC_TUNE_EVENTS, MAX_NOTATION_S
from humdex.notation.abc_events import Bar, Chord, Event, Tempo, expand_repeats
from humdex.notation.abc_fields import WHOLE_NOTE_TICKS
from humdex.notation.abc_parser import TuneParser
from humdex.notation.parts import MAX_NOTE_S, MAX_PARTS, Part
from humdex.notation.smf import DEFAULT_BEAT_S, TickConverter, build_tick_converter

_VELOCITY = 90
_MAX_PITCH = 127
_ROUNDING_TICKS = 1e-4  # Sums of tuplet lengths fall just short of a whole tick.

type Layer = list[list[float]]
"""The start tick, end tick and pitch of each note of a voice, or of one of its overlays."""


def play_tune(tune: TuneParser) -> list[Part]:
    """Return a part for each voice and overlay that has notes. Raises `InputError` beyond a limit."""
    tempo_map = {0.0: tune.quarter_note_us / 1e6 if tune.quarter_note_us else DEFAULT_BEAT_S}
    layers: list[tuple[str, Layer]] = []
    event_count = 0
    for voice in tune.voices.values():
        events = list(islice(expand_repeats(voice.events), MAX_ABC_TUNE_EVENTS + 1))
        event_count += sum(len(event.notes) or 1 if isinstance(event, Chord) else 1 for event in events)
        if event_count > MAX_ABC_TUNE_EVENTS:
            raise InputError(f"a tune may have at most {MAX_ABC_TUNE_EVENTS:,} notes, rests and bar lines")
        layers += ((voice.settings.name, layer) for layer in _play_voice(events, tempo_map) if layer)
    if len(layers) > MAX_PARTS:
        raise InputError(f"a tune may have at most {MAX_PARTS} voices")
    convert_ticks = build_tick_converter(tempo_map, WHOLE_NOTE_TICKS // 4)
    return [_build_part(name, layer, convert_ticks) for name, layer in layers]


def _play_voice(events: Iterable[Event], tempo_map: dict[float, float]) -> list[Layer]:
    """Return the voice's layer and those of its overlays, and add its tempo changes to `tempo_map`."""
    layers: list[Layer] = [[]]
    # For each layer, the tied notes of its last chord, by pitch and by natural pitch.
    ties: list[dict[tuple[str, int], list[float]]] = [{}]
    tick = bar_start = bar_end = 0.0
    depth = 0
    for event in events:
        if isinstance(event, Chord):
            open_ties, ties[depth] = ties[depth], {}
            end = tick + event.ticks
            for note in event.notes:
                key = ("pitch", note.pitch) if note.has_accidental else ("natural", note.natural)
                if row := open_ties.get(key):
                    row[1] = end
                else:
                    layers[depth].append(row := [tick, end, note.pitch])
                if note.is_tied:
                    ties[depth]["pitch", int(row[2])] = ties[depth]["natural", note.natural] = row
            tick = end
        elif isinstance(event, Bar):
            tick = bar_start = bar_end if depth else tick
            depth = 0
        elif isinstance(event, Tempo):
            tempo_map[tick] = event.quarter_note_us / 1e6
        else:
            bar_end = bar_end if depth else tick
            tick, depth = bar_start, depth + 1
            if depth == len(layers):
                layers.append([])
                ties.append({})
    return layers


def _build_part(name: str, layer: Layer, convert_ticks: TickConverter) -> Part:
    """Quantise times to ticks, with each onset one tick late.

    Stored tunes are identified by a hash of their times, so a change here makes every tune count as edited.
    """
    start, end, pitch = np.array(layer).T
    start, end = np.floor(start + _ROUNDING_TICKS) + 1, np.floor(end + _ROUNDING_TICKS)
    onset_s, offset_s = convert_ticks(start), convert_ticks(np.maximum(end, start + 1))
    if onset_s.max() > MAX_NOTATION_S:
        raise InputError(f"a tune may last at most {MAX_NOTATION_S // 3600} hours")
    offset_s = onset_s + np.minimum(offset_s - onset_s, MAX_NOTE_S)
    columns = onset_s, offset_s, np.clip(pitch, 1, _MAX_PITCH), np.full(len(pitch), _VELOCITY)
    order = np.lexsort((-pitch, onset_s))
    return Part(name, 0, *(column[order].astype(np.float32) for column in columns))
