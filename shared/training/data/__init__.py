"""The paths of the corpora, and readers for their files."""
