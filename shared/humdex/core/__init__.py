"""Errors, input limits, file system paths and helpers that every layer may import."""
