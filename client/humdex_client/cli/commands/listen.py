"""`humdex listen`."""

import sys
from dataclasses import asdict, replace

import click

from humdex.core.errors import LibraryError
from humdex.core.limits import MAX_QUERY_S, PARTIAL_QUERY_DURATIONS_S
from humdex.validation.options import SearchOptions
from humdex_client.cli.libraries import LibraryLocation, open_library
from humdex_client.cli.options import SearchOutput, add_search_options
from humdex_client.cli.output_files import validate_output_paths
from humdex_client.cli.playback import play_best_match
from humdex_client.cli.prompts import prompt_to_store_hum, refine_search
from humdex_client.cli.query import validate_excluded_songs
from humdex_client.cli.recording_session import RecordingSession
from humdex_client.cli.search_results import plot_search_result, print_search_result
from humdex_client.cli.terminal import is_interactive, print_json, print_stderr, print_stdout

MIN_DURATION_S = 2  # A shorter hum has too few notes to discriminate between songs.
DEFAULT_DURATION_S = 5


@click.command("listen")
@click.option(
    "--seconds",
    "duration_s",
    type=click.FloatRange(MIN_DURATION_S, MAX_QUERY_S),
    metavar="S",
    help=f"How long to record.  [default: {DEFAULT_DURATION_S}]",
)
@click.option("--device", metavar="D", help="The microphone's number, or part of its name.")
@click.option("--list-devices", is_flag=True, help="List the microphones and exit.")
@add_search_options
def search_microphone(
    duration_s: float | None,
    device: str | None,
    list_devices: bool,
    options: SearchOptions,
    output: SearchOutput,
    location: LibraryLocation,
) -> None:
    """Record a hum from the microphone and find its song.

    On a terminal, an unsure result is followed by a prompt to keep humming or to type a hint.

    \b
    Examples:
      humdex listen
      humdex listen --live
      humdex listen --hint beatles --plot match.png
      humdex listen --seconds 10 --device USB
    """
    if options.live and duration_s:
        raise click.UsageError(
            f"--live stops by itself, within {PARTIAL_QUERY_DURATIONS_S[-1]:g} s. Omit --seconds."
        )
    validate_output_paths({"--plot": output.plot_path}, [])
    if list_devices:
        _print_devices(output.as_json)
        return
    with open_library(location) as library:
        if not library.songs(limit=1):
            raise LibraryError("The library has no songs. Add some with `humdex add`, or try `humdex demo`.")
        validate_excluded_songs(library, options)
        session = RecordingSession(
            library,
            replace(options, live=False, is_look=options.live),
            duration_s or DEFAULT_DURATION_S,
            device,
        )
        result = session.record_and_search()
        print_search_result("microphone", result, as_json=output.as_json)
        if can_prompt := not output.as_json and is_interactive():
            result = refine_search(session, result)
        if output.play:
            play_best_match(library, result)
        if can_prompt:
            prompt_to_store_hum(library, session.takes, result)
    if output.plot_path:
        plot_search_result(result, output.plot_path)
    sys.exit(1 if result.status == "error" else 0)


def _print_devices(as_json: bool) -> None:
    from humdex_client.audio.devices import list_input_devices

    devices = list_input_devices()
    for device in devices:
        if as_json:
            print_json(asdict(device))
        else:
            print_stdout(str(device))
    if not devices:
        print_stderr("No microphone was found.")
