"""Matching: from the takes of a hum to ranked songs. The entry point is `search.search_songs`."""
