"""Monte Carlo studies: simulate many records, fit each, and compare the fits with the truth."""

from driftfit.core.studies.running import run_study, study_part

__all__ = ["run_study", "study_part"]
