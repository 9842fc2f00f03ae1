"""Plot melody lines, and hums aligned to them."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from humdex.audio.constant_q import CQT_FRAME_S, CQT_PITCHES, CQT_RATE_HZ, stream_constant_q
from humdex.audio.decode import TimeSpan, open_audio
from humdex.audio.windows import iter_windows
from humdex.core.errors import InputError
from humdex.core.limits import MAX_RECORDING_S
from humdex.melody.line import Line, Notes
from humdex.notation.text import collapse_whitespace
from humdex.results import Overlay

_NOTE_NAMES = ("C", "C♯", "D", "D♯", "E", "F", "F♯", "G", "G♯", "A", "A♯", "B")
# The labelled pitch classes, by the axis's maximum span in semitones: all, the naturals, or C, E and G.
_TICK_PITCH_CLASSES = ((24, range(12)), (36, (0, 2, 4, 5, 7, 9, 11)), (np.inf, (0, 4, 7)))
_MAX_LEGEND_LINES = 10
_SPECTROGRAM_COLUMNS = 2400  # about two per pixel
_SPECTROGRAM_RANGE_DB = 45
_SPECTROGRAM_LINE_COLORS = ("#e6194b", "#0066ff", "#00a050")


def plot_lines(
    lines: Sequence[Line],
    output_path: Path,
    title: str,
    *,
    audio_path: Path | None = None,
    span_s: TimeSpan | None = None,
) -> None:
    """Write a PNG of the pitch of `lines` over time to `output_path`, with the most prominent on top.

    The spectrogram of `audio_path` is the background. `span_s` is the part of it that the lines cover.
    """
    figure = Figure(figsize=(12, 5), dpi=110, layout="constrained")
    axes = figure.add_subplot()
    if audio_path:
        axes.set_prop_cycle(color=_SPECTROGRAM_LINE_COLORS)
    sorted_lines = sorted(lines, key=lambda line: -line.prominence)
    for rank, line in enumerate(sorted_lines):
        melody = line.melody
        if isinstance(melody, Notes):
            gaps = np.full(len(melody.pitch), np.nan)
            times_s = np.stack([melody.onset_s, melody.offset_s, gaps], axis=1).ravel()
            pitch, width = melody.pitch.repeat(3), 4.0
        else:
            times_s = np.arange(len(melody.pitch)) * melody.frame_s
            pitch, width = np.where(melody.pitch > 0, melody.pitch, np.nan), 1.5
        axes.plot(times_s, pitch, linewidth=width, solid_capstyle="butt", zorder=2 + 1 / (1 + rank))

    low, high = axes.get_ylim()
    if audio_path:
        _draw_spectrogram(axes, audio_path, span_s, max(line.melody.duration_s for line in lines))
        low, high = axes.set_ylim(low - 3, high + 12)  # Room for the second harmonic.
    _set_pitch_ticks(axes, int(low) - 1, int(high) + 2)
    axes.set(xlabel="Time (s)", ylabel="Pitch")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.25)
    axes.set_title(_format_label(title, 110), parse_math=False)
    if len(sorted_lines) > 1:
        names = [_format_label(line.name, 30) or f"Line {rank}" for rank, line in enumerate(sorted_lines, 1)]
        legend_slice = slice(_MAX_LEGEND_LINES)
        for text in figure.legend(
            axes.lines[legend_slice], names[legend_slice], loc="outside right upper"
        ).get_texts():
            text.set_parse_math(False)
    _save_figure(figure, output_path)


def plot_overlays(titled_overlays: Sequence[tuple[str, Overlay]], output_path: Path) -> None:
    """Write a PNG to `output_path` with a panel per (title, overlay), in the song's time and key."""
    figure = Figure(figsize=(10, 1.5 + 2.75 * len(titled_overlays)), dpi=110, layout="constrained")
    for axes, (title, overlay) in zip(
        figure.subplots(len(titled_overlays), squeeze=False).flat, titled_overlays, strict=True
    ):
        times_s = overlay.start_s + np.arange(len(overlay.melody)) * overlay.step_s
        melody, hum = (
            np.where(np.greater(pitch, 0), pitch, np.nan) for pitch in (overlay.melody, overlay.hum)
        )
        ends_s = times_s + overlay.step_s
        axes.hlines(melody, times_s, ends_s, color="#9db8d9", linewidth=8, antialiased=False, label="Melody")
        axes.plot(times_s, hum, color="#d1361b", linewidth=2, label="Hum, moved to the song's key and tempo")
        low, high = axes.get_ylim()
        _set_pitch_ticks(axes, int(low), int(high) + 1)
        axes.set(xlabel="Time in the song (s)", ylabel="Pitch")
        axes.grid(alpha=0.25)
        axes.set_title(_format_label(title, 100), parse_math=False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    _save_figure(figure, output_path)


def _save_figure(figure: Figure, output_path: Path) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure.savefig(output_path, format="png")
    except OSError as error:
        raise InputError(f"cannot write {output_path}: {error.strerror}") from error


def _draw_spectrogram(axes: Axes, path: Path, span_s: TimeSpan | None, duration_s: float) -> None:
    """Draw the CQT of `span_s` of `path`, averaging frames into columns so that memory is bounded."""
    column_frames = int(duration_s / CQT_FRAME_S / _SPECTROGRAM_COLUMNS) + 1
    with open_audio(path, span_s) as audio:
        spectra = stream_constant_q(audio.read_mono_blocks(CQT_RATE_HZ, max_s=MAX_RECORDING_S))
        columns = [frames.mean(axis=0) for frames, _ in iter_windows(spectra, length=column_frames)]
    level_db = 20 * np.log10(np.transpose(columns) + 1e-9)
    max_db, half_bin = level_db.max(), (CQT_PITCHES[1] - CQT_PITCHES[0]) / 2
    end_s = len(columns) * column_frames * CQT_FRAME_S
    axes.imshow(
        level_db,
        cmap="Greys",
        vmin=max_db - _SPECTROGRAM_RANGE_DB,
        vmax=max_db,
        origin="lower",
        aspect="auto",
        extent=(0, end_s, CQT_PITCHES[0] - half_bin, CQT_PITCHES[-1] + half_bin),
    )


def _set_pitch_ticks(axes: Axes, low: int, high: int) -> None:
    """Label the y axis of `axes` with note names from MIDI pitch `low` to `high`."""
    pitch_classes = next(classes for max_span, classes in _TICK_PITCH_CLASSES if high - low <= max_span)
    ticks = [pitch for pitch in range(low, high + 1) if pitch % 12 in pitch_classes]
    axes.set_yticks(ticks, [f"{_NOTE_NAMES[pitch % 12]}{pitch // 12 - 1}" for pitch in ticks])


def _format_label(text: str, max_chars: int) -> str:
    """Return `text` on one line, truncated to `max_chars`."""
    text = collapse_whitespace(text)
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"
