"""Training examples generated from the corpora: performances, augmented audio, mixes and search trials."""
