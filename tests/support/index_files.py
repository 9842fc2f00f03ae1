"""Corruption of a stored index."""

import json


def zero_frames(index_directory):
    """Overwrite every segment's int16 frames with zeros in place, so that existing memory maps see it."""
    manifest = json.loads((index_directory / "manifest.json").read_text())
    for part in manifest["content"]["parts"]:
        _, (frame_count,), offset_bytes = part["file"]["layout"]["frames"]
        with (index_directory / part["file"]["name"]).open("r+b") as file:
            file.seek(offset_bytes)
            file.write(bytes(2 * frame_count))
