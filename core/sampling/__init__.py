"""From rows to steps and integrals over them, for every family."""
