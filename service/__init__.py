"""The HTTP routes, the reports and the command line."""
