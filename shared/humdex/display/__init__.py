"""Render melodies as plots and audio."""
