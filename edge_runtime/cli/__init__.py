"""The `edge-derm` command."""
