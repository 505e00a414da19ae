"""The `seedswarm` command."""
