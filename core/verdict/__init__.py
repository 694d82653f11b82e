"""Whether the fitted process reproduces its record, and what the intervals may claim if it does not."""

from driftfit.core.verdict.judgement import judged

__all__ = ["judged"]
