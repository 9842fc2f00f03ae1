"""One module per training step. Each has `run_step(corpora, output_path)`, which writes one model file."""
