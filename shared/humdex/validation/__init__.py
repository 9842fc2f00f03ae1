"""Validation of search options and song labels. Imports nothing heavy, so the remote client can use it."""
