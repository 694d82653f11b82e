"""A result in words, for the reports and the terminal alike."""
