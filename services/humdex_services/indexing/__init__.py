"""The indexing service, which builds and publishes index snapshots of the stored melodies."""
