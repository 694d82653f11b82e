"""The words that the plots and the study page take from `core.wording`."""
