"""Answers, defined once for Python, HTTP and the reports."""
