"""Classify MIDI notes as drums or pitched, following General MIDI 1 and 2, Roland GS and Yamaha XG."""

import re
from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from humdex.notation.midi_events import (
    PROGRAM_CHANGE,
    SYSEX,
    Messages,
    Track,
    sample_programs,
    sample_setting,
    select_control_changes,
)

# Channels and programs count from 0.
DRUM_CHANNEL = 9
LEGACY_DRUM_CHANNEL = 15  # on early PC sound cards
BANK_SELECT = 0
GM2_DRUM_BANK = 120
GM2_MELODY_BANK = 121
XG_DRUM_BANKS = (126, 127)
XG_MELODY_BANK = 0
KIT_PROGRAMS = (0, 1, 8, 16, 24, 25, 32, 40, 48, 56)
KICK_KEYS = (35, 36)
SNARE_KEYS = (38, 40)
HI_HAT_KEYS = (42, 44, 46)
CYMBAL_KEYS = (49, 51, 57)
MIN_KIT_FRACTION = 0.9  # of a part's notes on the keys above; a bass line has a lower fraction

_GS_CHANNELS = (9, *range(9), *range(10, 16))  # indexed by the part number in a GS message
_GS_MESSAGE = re.compile(rb"\x41.\x42\x12(?:\x40(?P<part>[\x10-\x1f])\x15(?P<mode>.))?", re.DOTALL)
_XG_MESSAGE = re.compile(rb"\x43.\x4c(?:\x08(?P<part>[\0-\x0f])\x07(?P<mode>.))?", re.DOTALL)
_DRUM_NAME = re.compile(r"(?<!steel )(?<!steel)drum|\bperc(ussions?)?\W*$", re.IGNORECASE)


class DrumClassifier:
    """Classifies notes using the GS and XG system exclusive messages in a file's `tracks`."""

    def __init__(self, tracks: list[Track]) -> None:
        self._is_gs = self._is_xg = False
        modes: dict[int, dict[float, bool]] = defaultdict(dict)
        for track in tracks:
            for time_s, _, data in (meta for meta in track.meta_events if meta.kind == SYSEX):
                gs_match, xg_match = _GS_MESSAGE.match(data), _XG_MESSAGE.match(data)
                self._is_gs |= bool(gs_match)
                self._is_xg |= bool(xg_match)
                if (match := gs_match or xg_match) and match["part"]:
                    part = match["part"][0] & 0x0F
                    channel = 16 * track.port + (_GS_CHANNELS[part] if gs_match else part)
                    modes[channel][time_s] = any(match["mode"])
        self._modes = {channel: np.array(sorted(changes.items())).T for channel, changes in modes.items()}

    def classify_notes(
        self, note_ons: Messages, channel_messages: Messages, track_name: str
    ) -> NDArray[np.bool_]:
        """Return a mask that is true for each of `note_ons` that plays a drum.

        `note_ons` belong to one track and channel. `channel_messages` are that channel's, from all tracks.
        """
        channel = int(note_ons["channel"][0])
        program = sample_programs(channel_messages, note_ons["time"])
        bank = _sample_banks(channel_messages, note_ons["time"])
        if channel % 16 == DRUM_CHANNEL:
            # Many XG files select bank 0 together with a kit program, and still mean drums.
            is_xg_melody = self._is_xg & (bank == XG_MELODY_BANK) & ~np.isin(program, KIT_PROGRAMS)
            is_drum = (bank != GM2_MELODY_BANK) & ~is_xg_melody
        else:
            # In a file that is not XG, these bank numbers more often select the MT-32 instruments of GS.
            is_xg_drum_bank = np.isin(bank, XG_DRUM_BANKS)
            is_xg_implied = self._is_xg | (program == 0) & (not self._is_gs)
            is_drum = (bank == GM2_DRUM_BANK) | is_xg_drum_bank & is_xg_implied
            is_ambiguous = is_xg_drum_bank | (channel % 16 == LEGACY_DRUM_CHANNEL)
            if is_ambiguous.any() and _DRUM_NAME.search(track_name):
                is_drum |= is_ambiguous & np.isin(program, KIT_PROGRAMS)
            elif is_ambiguous.any() and _is_drum_pattern(note_ons):
                is_drum |= is_xg_drum_bank | is_ambiguous & (program == 0)
        change_times_s, modes = self._modes.get(channel, ((), ()))
        mode = sample_setting(change_times_s, modes, note_ons["time"], -1)
        return np.where(mode < 0, is_drum, mode > 0)


def _sample_banks(channel_messages: Messages, times_s: ArrayLike) -> NDArray[np.float64]:
    """Return the bank at each of `times_s`, or -1. A bank select applies from the next program change."""
    bank_selects = select_control_changes(channel_messages, BANK_SELECT)
    program_change_s = channel_messages["time"][channel_messages["kind"] == PROGRAM_CHANGE]
    applied_banks = sample_setting(bank_selects["time"], bank_selects["value"], program_change_s, -1)
    return sample_setting(program_change_s, applied_banks, times_s, -1)


def _is_drum_pattern(note_ons: Messages) -> bool:
    """Return whether `note_ons` include kick, snare and hi-hat, and are nearly all kit keys."""
    kick_fraction, snare_fraction, hi_hat_fraction, cymbal_fraction = (
        np.isin(note_ons["number"], keys).mean() for keys in (KICK_KEYS, SNARE_KEYS, HI_HAT_KEYS, CYMBAL_KEYS)
    )
    return bool(
        min(kick_fraction, snare_fraction, hi_hat_fraction) > 0
        and kick_fraction + snare_fraction + hi_hat_fraction + cymbal_fraction >= MIN_KIT_FRACTION
    )
