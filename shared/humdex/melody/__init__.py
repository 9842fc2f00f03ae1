"""Melody types, their binary codec and comparisons between melodies."""
