"""Diagnostics that hold for any model: of its residuals, its drift, its selection, and against a known truth."""
