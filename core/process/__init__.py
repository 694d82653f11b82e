"""One description of a model, for fitting, simulation, forecasts and studies. All coefficient names come from it."""

from driftfit.core.process.dictionary import Dictionary, Field
from driftfit.core.process.process import TIME, Cascade, Events, Jump, NoiseTerm, Observed, Process

__all__ = ["TIME", "Cascade", "Dictionary", "Events", "Field", "Jump", "NoiseTerm", "Observed", "Process"]
