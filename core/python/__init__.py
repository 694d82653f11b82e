"""The work of the service in the caller's own process, and its results as Python objects."""
