"""A package, so that the browser and the server of its fixtures stop after its last test."""
