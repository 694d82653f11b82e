"""Intervals and checks that are the same for every model family."""
