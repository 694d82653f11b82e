"""Batches: one fit request, repeated for each column, group or window of a table."""

from driftfit.core.batches.running import batch_part, run_batch
from driftfit.core.batches.splitting import Split, split

__all__ = ["Split", "batch_part", "run_batch", "split"]
