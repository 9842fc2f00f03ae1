"""Well-known public-domain tunes for a first library."""

from pathlib import Path

TUNES_PATH: Path = Path(__file__).with_name("tunes.rtttl")
