"""Audio input and output: decoding, tags, synthesis and WAV encoding."""
