"""The commands that have a result, from their flags to their output."""
