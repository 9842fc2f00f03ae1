"""The interactive prompts that follow a result of `listen`."""

from collections.abc import Sequence
from dataclasses import replace

import click

from humdex.core.errors import InputError
from humdex.core.limits import MAX_TAKES
from humdex.results import SearchResult
from humdex_client.cli.hum_confirmation import confirm_storing_hum, store_confirmed_hums
from humdex_client.cli.libraries import AnyLibrary
from humdex_client.cli.recording_session import RecordingSession
from humdex_client.cli.search_results import print_search_result
from humdex_client.cli.terminal import print_stderr

_YES_REPLIES = ("y", "yes")
_NO_REPLIES = ("n", "no", "q", "quit")


def refine_search(session: RecordingSession, result: SearchResult) -> SearchResult:
    """Prompt for more takes or a hint until there is a match or the user stops. Return the last result."""
    while result.status in ("unsure", "no_melody"):
        can_add_take = len(session.usable_takes) < MAX_TAKES
        reply = _prompt_for_next_step(session, can_add_take)
        if reply.lower() in _NO_REPLIES or (reply.lower() in _YES_REPLIES and not can_add_take):
            break
        if reply.lower() in _YES_REPLIES:
            result = session.record_and_search()
        else:
            try:
                session.options = replace(session.options, hint=reply)
            except InputError as error:
                print_stderr(str(error), color="red")
                continue
            result = session.search_takes(session.usable_takes)
        print_search_result("microphone", result)
    return result


def _prompt_for_next_step(session: RecordingSession, can_add_take: bool) -> str:
    """Return a yes reply for another take, a no reply to stop, or the words of a hint."""
    if not session.usable_takes:
        return "y" if click.confirm("\nTry again?", default=True, err=True) else "n"
    if session.options.method != "best":  # The other methods accept no hint.
        return _read_reply("Press Enter to keep humming, or n to stop", "y") if can_add_take else "n"
    if can_add_take:
        return _read_reply("Press Enter to keep humming, type words of the song as a hint, or n to stop", "y")
    return _read_reply(f"{MAX_TAKES} takes is the limit. Type a hint, or press Enter to stop", "n")


def prompt_to_store_hum(library: AnyLibrary, takes: Sequence[bytes], result: SearchResult) -> None:
    """Prompt for a song in `result`, and store the `takes` that match it, or else the last usable take."""
    if not result.results or not library.has_write_access():
        return
    matches_by_rank = {str(rank): match for rank, match in enumerate(result.results, 1)}
    question = "Keep this hum, to find the song better next time? Type the song's number, or Enter for no"
    while (reply := _read_reply(question, "n")) not in matches_by_rank:
        if reply.lower() in _NO_REPLIES:
            return
        print_stderr(f"Type a number from 1 to {len(matches_by_rank)}.")
    match = matches_by_rank[reply]
    if confirm_storing_hum(match, result, can_prompt=True):
        usable_numbers = [number for number in range(1, len(takes) + 1) if number not in result.unused_takes]
        take_numbers = match.takes or usable_numbers[-1:]
        store_confirmed_hums(library, match.id, [takes[number - 1] for number in take_numbers])


def _read_reply(question: str, default: str) -> str:
    return str(click.prompt(f"\n{question}", default="", show_default=False, err=True)).strip() or default
