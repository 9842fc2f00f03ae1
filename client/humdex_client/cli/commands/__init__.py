"""The subcommands. Each imports the engine and Rich only when it runs, so that `--help` starts quickly."""
