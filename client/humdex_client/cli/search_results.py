"""Output of a search result as text, JSON or a plot."""

from dataclasses import asdict
from pathlib import Path

from humdex.results import Match, SearchResult
from humdex_client.cli.options import format_remove_command
from humdex_client.cli.table import print_table
from humdex_client.cli.terminal import format_song_name, format_time, print_json, print_stderr, print_stdout

MAX_PLOTTED_MATCHES = 3  # More panels are not legible in one image.
_OPTIONAL_JSON_FIELDS = ("partial", "error", "heard_s", "unused_takes", "hint_fits")


def print_search_result(query_name: str, result: SearchResult, *, as_json: bool = False) -> None:
    """Print the warnings, status and matches of `result`, or with `as_json` one line of JSON."""
    if as_json:
        print_json(_build_json_record(query_name, result))
        return
    _print_warnings(result)
    if result.status == "error":
        print_stderr(f"Failed: {query_name}: {result.error}", color="red")
    elif result.status == "no_melody":
        print_stdout("No melody heard.", color="yellow", bold=True)
        print_stdout("Hum or sing for at least two seconds, close to the microphone, in a quiet place.")
    else:
        _print_status(result)
        if result.results:
            print_stdout()
            _print_match_table(result.results)
            _print_match_sources(result.results)


def plot_search_result(result: SearchResult, output_path: Path) -> None:
    """Write a PNG of the first overlay if the status is "match", or else of MAX_PLOTTED_MATCHES overlays."""
    if not result.overlays:
        print_stderr(f"There is no song to draw, so {output_path} was not written.", color="yellow")
        return
    from humdex.display.plot import plot_overlays

    panels = [
        (f"{rank}. {match.confidence:.0%} sure: {format_song_name(match.title, match.artist)}", overlay)
        for rank, (match, overlay) in enumerate(zip(result.results, result.overlays, strict=True), 1)
    ]
    plot_overlays(panels[: 1 if result.status == "match" else MAX_PLOTTED_MATCHES], output_path)
    print_stderr(f"Wrote the plot to {output_path}.")


def _build_json_record(query_name: str, result: SearchResult) -> dict[str, object]:
    """Return the fields of `result`, without the optional ones that have their default value."""
    defaults = SearchResult(result.status)
    return {
        "query": query_name,
        "status": result.status,
        "results": [asdict(match) for match in result.results],
        "timings_ms": result.timings_ms,
        **{
            name: getattr(result, name)
            for name in _OPTIONAL_JSON_FIELDS
            if getattr(result, name) != getattr(defaults, name)
        },
    }


def _print_warnings(result: SearchResult) -> None:
    if result.partial:
        print_stdout(
            "Partial result: part of the library did not answer, so the song may be missing.", color="yellow"
        )
    if result.status != "no_melody":
        for take_number in result.unused_takes:
            print_stdout(f"No melody was heard in take {take_number}, so it was not used.", color="yellow")
    if not result.hint_fits:
        print_stdout(
            "No song has the words of the hint. Check their spelling, or try others.", color="yellow"
        )


def _print_status(result: SearchResult) -> None:
    if result.partial:
        print_stdout("Try again soon, or tell the server's operator.")
    elif not result.results:
        print_stdout("No song fits.", color="yellow", bold=True)
        print_stdout("Hum or type more of the tune, or add the song with `humdex add`.")
    elif result.status == "match":
        match = result.results[0]
        hum_suffix = ", through a confirmed hum" if match.confirmed_hum_id else ""
        time_suffix = f", after {result.heard_s:.1f} s" if result.heard_s else ""
        print_stdout(
            f"Match: {format_song_name(match.title, match.artist)}{hum_suffix}{time_suffix}",
            color="green",
            bold=True,
        )
    else:
        print_stdout("Not sure. These are the closest songs.", color="yellow", bold=True)
        print_stdout("Hum or type more of the tune, try another part or a hint.")
        print_stdout("The song may not be in the library.")


def _print_match_table(matches: tuple[Match, ...]) -> None:
    rows = [
        (
            rank,
            match.title,
            match.artist,
            match.album,
            f"{match.confidence:.0%}",
            f"{format_time(match.start_s)}-{format_time(match.end_s)}",
            f"{match.transpose:+z.1f}",
            f"{match.tempo_ratio:.2f}x",
            match.id,
        )
        for rank, match in enumerate(matches, 1)
    ]
    print_table(
        ("#", "Title", "Artist", "Album", "Sure", "Where", "Key", "Tempo", "ID"),
        rows,
        no_wrap=("#", "Sure", "Where", "Key", "Tempo", "ID"),
        optional=("Tempo", "Key", "Album", "Where"),
    )


def _print_match_sources(matches: tuple[Match, ...]) -> None:
    """Print the file of the first match, and each stored hum that `matches` depend on."""
    best_match = matches[0]
    if best_match.path or best_match.hum_reference:
        print_stdout()
    if best_match.path:
        position = format_time(best_match.offset_s + best_match.start_s)
        print_stdout(f"The first is at {position} in {best_match.path}")
    if best_match.hum_reference and not best_match.confirmed_hum_id:
        print_stdout(f"It was found through a stored hum, which is its reference {best_match.hum_reference}.")
    for rank, match in enumerate(matches, 1):
        if match.confirmed_hum_id:
            song_name = format_song_name(match.title, match.artist)
            print_stdout(
                f"Result {rank} rests on a hum that someone confirmed for {song_name}.", color="yellow"
            )
            # If the song has no other melody line to report, `reference` is the hum itself.
            command = format_remove_command(match.id, match.hum_reference or match.reference)
            print_stdout(f"If that was a mistake: {command}")
