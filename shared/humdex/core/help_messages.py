"""Advice that both the command line and the server give."""


def format_outdated_hint(song_count: int) -> str:
    """Return the advice for a library in which `song_count` songs have a melody from an older extractor."""
    songs_text = "1 song" if song_count == 1 else f"{song_count:,} songs"
    return f"`humdex extract --outdated` would improve {songs_text} read by an older extractor."
