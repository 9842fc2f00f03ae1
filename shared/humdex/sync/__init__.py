"""Synchronization of a library with directories of music."""
