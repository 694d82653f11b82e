"""Penalties, solvers, paths and tuning, all on a quadratic loss."""
