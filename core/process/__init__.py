"""One description of a model, for fitting, simulation, forecasts and studies. All coefficient names come from it."""

from driftfit.core.process.dictionary import Dictionary, Field
from driftfit.core.process.process import TIME, Events, NoiseTerm, Observed, Process

__all__ = ["TIME", "Dictionary", "Events", "Field", "NoiseTerm", "Observed", "Process"]
