"""Text decoding and normalization, title selection, and conversion of typed notes to ABC."""
