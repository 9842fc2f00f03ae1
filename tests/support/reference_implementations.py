"""Floating-point reference implementations of the DTW cost and the scorer features."""

import numpy as np

from humdex.melody.line import SourceType

VOICED, REST, GAP, OUT_OF_RANGE = range(4)


class QuantizedLine:
    """A line's frames, with pitch relative to the median and rounded to 0.25 semitones, as in the index."""

    def __init__(self, frames, source_type):
        self.pitch = np.floor((frames.pitch - np.median(frames.pitch)) * 4 + 0.5).clip(-127, 127) / 4
        self.state = np.where(frames.voicing > 0, VOICED, GAP if source_type == SourceType.MIX else REST)
        self.cumulative_onsets = np.cumsum(frames.onset)

    def sample_frames(self, positions):
        """Return the pitch, the onset since the previous position, and the state at each of `positions`."""
        frames = np.floor(positions).astype(int)
        is_in_range = (frames >= 0) & (frames < len(self.pitch))
        pitch, cumulative_onsets = (
            column.take(frames, mode="clip") * is_in_range for column in (self.pitch, self.cumulative_onsets)
        )
        onset = np.diff(cumulative_onsets, prepend=0).clip(0, 1) * is_in_range
        return pitch, onset, np.where(is_in_range, self.state.take(frames, mode="clip"), OUT_OF_RANGE)


def compute_reference_dtw_cost(song, hum, start, step, costs, band):
    """Return the DTW cost per `hum` frame, within `band` frames of the path `start + step * frame`."""
    frame_count = len(hum.pitch)
    weights = np.maximum(
        hum.voicing * (costs.glide_weight + (1 - costs.glide_weight) * hum.trust), costs.rest_weight
    )
    hum_pitch, hum_onset = (hum.pitch - hum.pitch.mean()).clip(-31, 31), hum.onset

    pitch, onset, state = song.sample_frames(start + (np.arange(frame_count + 2 * band) + 0.5 - band) * step)
    cap = np.choose(state, [costs.error_cap, costs.error_cap, costs.gap_cap, 0])
    floor = np.choose(state, [0, costs.rest, costs.gap, costs.void])
    skip = costs.skip + costs.unsung_onset * np.append(0, onset[:-1])

    errors, offset = (pitch[band : band + frame_count] - hum_pitch)[:96], 0
    for limit in (np.inf, 3, 2):
        offset += (errors - offset).clip(-limit, limit).mean()
    width = 2 * band + 1
    path_costs, offsets, stay_costs = np.zeros(width), np.full(width, offset), np.full(width, np.inf)
    for row in range(frame_count):
        columns = slice(row, row + width)
        onset_cost = costs.unsung_onset * (1 - hum_onset[row]) - costs.shared_onset * hum_onset[row]
        transition_costs = np.array(
            [
                path_costs + onset_cost * onset[columns],
                np.append(np.inf, path_costs[:-1]) + skip[columns] + onset_cost * onset[columns],
                np.append(stay_costs[1:], np.inf),
            ]
        )
        transition = transition_costs.argmin(axis=0)
        offsets = np.choose(transition, [offsets, np.roll(offsets, 1), np.roll(offsets, -1)])
        error = pitch[columns] - hum_pitch[row] - offsets
        path_costs = transition_costs.min(axis=0) + weights[row] * (
            np.minimum(abs(error), cap[columns]) + floor[columns]
        )
        max_drift = np.minimum(cap[columns], costs.drift_cap)
        offsets = offsets + error.clip(-max_drift, max_drift) * min(weights[row] * costs.drift_rate, 0.49)
        stay_costs = np.where(transition == 2, np.inf, path_costs + costs.stay)
    return (path_costs.min() + hum_onset.sum() * costs.shared_onset) / frame_count


def compute_reference_features(song, hum, path):
    """Return the key offset in semitones, and each feature by name, for `hum` aligned along `path`."""
    rows = np.arange(len(path))
    step = np.polyfit(rows, path, 1)[0].clip(0.4, 2.7)
    linear_path = path.mean() + (rows - rows.mean()) * step
    pitch, onset, state = song.sample_frames(np.append(path[0] - step, path))
    is_in_line = state != OUT_OF_RANGE
    song_step = np.diff(pitch) * is_in_line[1:] * is_in_line[:-1]
    pitch, onset, state, is_in_line = pitch[1:], onset[1:], state[1:], is_in_line[1:]
    weights = np.choose(state, [1, 0.1, 0.1, 0]) * hum.voicing * (0.15 + hum.trust) + 1e-4
    key_offset = 0
    for cap in (np.inf, 3, 1.5, 1, 1):
        key_offset += np.average((hum.pitch - pitch - key_offset).clip(-cap, cap), weights=weights)
    error = hum.pitch - pitch - key_offset

    def compute_moving_sum(values):
        return np.convolve(values, np.ones(21))[10:-10]

    def squash_values(values):
        return 2 * values / (1.5 + abs(values))

    local_error = (
        error - compute_moving_sum(weights * error.clip(-1.5, 1.5)) / (compute_moving_sum(weights) + 1)
    ) * is_in_line
    centred_pitch = pitch - np.average(pitch, weights=weights)
    interval_shrinkage = (
        -(weights * centred_pitch) @ error.clip(-3, 3) / (weights @ (centred_pitch**2 + 1))
    ).clip(-0.6, 0.6)
    return key_offset, {
        "is_hummed": 1 + 0 * rows,
        "voicing": hum.voicing,
        "trust": hum.trust,
        "hum_onset": 2 * hum.onset,
        "hum_pitch": (hum.pitch - hum.pitch.mean()) / 6,
        "hum_step": squash_values(np.diff(hum.pitch, prepend=hum.pitch[0])),
        "error": squash_values(error * is_in_line),
        "local_error": squash_values(local_error),
        "local_error_size": abs(squash_values(2 * local_error)),
        "chroma_error_size": abs(squash_values((local_error + 6) % 12 - 6)),
        "unwarped_error_size": abs(
            squash_values((hum.pitch - key_offset - song.sample_frames(linear_path)[0]) * is_in_line)
        ),
        "scaled_error_size": abs(
            squash_values(2 * (error + interval_shrinkage * centred_pitch) * is_in_line)
        ),
        "shrinking": 4 * interval_shrinkage + 0 * rows,
        "advance": np.append(0, np.diff(path) / step - 1),
        "lag": squash_values((linear_path - path) / step / 3),
        "song_pitch": pitch / 6,
        "song_step": squash_values(song_step),
        "song_onset": 2 * onset,
        "is_silent": state != VOICED,
        "is_void": ~is_in_line,
        "is_mix": 0 * rows,
        "is_solo": 0 * rows,
    }
