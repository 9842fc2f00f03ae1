"""The `humdex-server` command and its services."""
