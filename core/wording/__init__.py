"""A result in words, for the reports, the terminal and a notebook alike."""
