"""The ids of songs and references that users see."""

from humdex.text.normalization import normalize_text


def normalize_song_id(song_id: str) -> str:
    """Return a typed or pasted `song_id` in the form in which ids are stored."""
    return normalize_text(song_id).lower()


def format_reference_id(reference_key: int) -> str:
    """Return the public id of the reference with `reference_key`."""
    return f"r{reference_key}"
