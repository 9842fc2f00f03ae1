"""`humdex melody`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from humdex.core.errors import InputError
from humdex.results import Extractor, Kind, LineInfo, Track
from humdex_client.cli.commands.songs import print_line_table
from humdex_client.cli.options import extractor_option, kind_option, plot_option
from humdex_client.cli.output_files import OUTPUT_FILE, validate_output_paths
from humdex_client.cli.terminal import (
    escape_unprintable,
    format_count,
    format_song_name,
    print_stderr,
    print_stdout,
    show_spinner,
)
from humdex_client.messages import JIT_COMPILATION_NOTICE

if TYPE_CHECKING:
    from humdex.melody.line import Contour, Tune

POSITIVE_INTEGER = click.IntRange(min=1)


@click.command("melody")
@click.argument("file", type=click.Path(readable=False, path_type=Path))
@click.option("--csv", "csv_path", type=OUTPUT_FILE, metavar="OUT", help="Write time_s,f0_hz; 0 is unvoiced.")
@plot_option(help="Draw it, on any spectrogram.")
@click.option("--replay", "replay_path", type=OUTPUT_FILE, metavar="OUT.wav", help="Write it as a tone.")
@click.option("--over-original", is_flag=True, help="Play the tone of --replay over the recording.")
@kind_option
@extractor_option
@click.option(
    "--tune",
    "tune_number",
    type=POSITIVE_INTEGER,
    metavar="N",
    help="Which tune or track of a file that has several.",
)
@click.option(
    "--line",
    "line_number",
    type=POSITIVE_INTEGER,
    metavar="N",
    help="Which line. Default: the most prominent.",
)
def show_melody(
    file: Path,
    csv_path: Path | None,
    plot_path: Path | None,
    replay_path: Path | None,
    over_original: bool,
    kind: Kind | None,
    extractor: Extractor,
    tune_number: int | None,
    line_number: int | None,
) -> None:
    """Show the melody that humdex finds in a file.

    \b
    Examples:
      humdex melody song.mp3 --plot song.png --replay heard.wav
      humdex melody song.mp3 --extractor hmm --replay both.wav --over-original
      humdex melody hum.m4a --kind hum --csv pitch.csv
    """
    validate_output_paths({"--csv": csv_path, "--plot": plot_path, "--replay": replay_path}, [file])
    if over_original and not replay_path:
        raise click.UsageError("--over-original needs --replay OUT.wav.")
    from humdex.ingest.tunes import PITCH_TRACK_EXTRACTOR
    from humdex.melody.line import Notes, SourceType

    with show_spinner(f"Finding the melody ({JIT_COMPILATION_NOTICE})"):
        tune, track, tune_count = _read_tune(file, kind, extractor, tune_number or 1)
    span_s = (track.start_s, track.end_s) if track and tune_count > 1 else None
    if not tune.lines:
        raise InputError(f"{file}: no melody was heard in it")
    if line_number is None:
        line = max(tune.lines, key=lambda line: line.prominence)
    else:
        line = _get_item_by_number(tune.lines, line_number, "line")
    audio_path = (
        None if line.origin == SourceType.WRITTEN or tune.extractor == PITCH_TRACK_EXTRACTOR else file
    )
    if over_original and not audio_path:
        raise click.UsageError(f"--over-original needs audio, and {file.name} has none.")
    tag_source = track or tune
    title = format_song_name(tag_source.title or file.name, tag_source.artist)
    _print_tune(tune, title)
    if tune_count > 1:
        print_stderr(f"This is tune {tune_number or 1} of {tune_count}. Choose another with --tune.")

    contour = line.melody.to_contour() if isinstance(line.melody, Notes) else line.melody
    line_label = f"line {tune.lines.index(line) + 1}" if len(tune.lines) > 1 else "the melody"
    if csv_path:
        _write_pitch_csv(contour, csv_path)
        print_stderr(f"Wrote {line_label} to {csv_path}.")
    if replay_path:
        from humdex.display.replay import write_replay

        write_replay(contour, replay_path, original_path=audio_path if over_original else None, span_s=span_s)
        print_stderr(f"Wrote {line_label} to {replay_path}.")
    if plot_path:
        from humdex.display.plot import plot_lines

        plot_lines(
            tune.lines if line_number is None else [line],
            plot_path,
            escape_unprintable(title),
            audio_path=audio_path,
            span_s=span_s,
        )
        print_stderr(f"Wrote the plot to {plot_path}.")


def _read_tune(
    path: Path, kind: Kind | None, extractor: Extractor, number: int
) -> tuple[Tune, Track | None, int]:
    """Return tune `number` (from 1), its track if the file is audio, and the file's number of tunes."""
    from humdex.audio.source import FileHandle
    from humdex.ingest.discovery import FileLocator
    from humdex.ingest.probe import convert_read_errors, read_content, read_sidecar_cue_sheet
    from humdex.ingest.tunes import read_tunes

    try:
        with FileHandle(path) as file, file.require_unchanged():
            with convert_read_errors():
                source_file = FileLocator().locate_file(path)
                content = read_content(file, kind, read_sidecar_cue_sheet(source_file))
            track = _get_item_by_number(content.tracks, number, "tune") if content.tracks else None
            tunes = read_tunes(file, kind, extractor, [track] if track else [])
        if isinstance(tune := _get_item_by_number(tunes, 1 if track else number, "tune"), InputError):
            raise tune
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if content.warning:
        print_stderr(content.warning, color="yellow")
    return tune, track, len(content.tracks or tunes)


def _get_item_by_number[Item](items: Sequence[Item], number: int, noun: str) -> Item:
    """Return item `number` (from 1), or raise BadParameter for the option that is named `noun`."""
    if number > len(items):
        raise click.BadParameter(
            f"the file has only {format_count(len(items), noun)}.", param_hint=f"--{noun}"
        )
    return items[number - 1]


def _print_tune(tune: Tune, title: str) -> None:
    print_stdout(f"{title}, read by {tune.extractor}", bold=True)
    print_line_table(
        [
            LineInfo(line.name, line.origin.name.lower(), line.prominence, line.melody.duration_s)
            for line in tune.lines
        ]
    )


def _write_pitch_csv(contour: Contour, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("time_s,f0_hz\n")
        for frame_index, f0_hz in enumerate(contour.f0_hz.tolist()):
            file.write(f"{frame_index * contour.frame_s:.4f},{f0_hz:.6g}\n")
