"""The command line: options, output, prompts and the subcommands."""
