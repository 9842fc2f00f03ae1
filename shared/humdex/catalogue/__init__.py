"""All SQL of the engine: songs, their references, file locations and melody lines."""
