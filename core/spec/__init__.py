"""Requests, defined once for Python, HTTP and the command line."""
