"""Bytes or Python objects → blocks of raw cells → blocks of typed columns."""
