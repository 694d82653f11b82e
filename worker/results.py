"""Stored results. They are written once as JSON, and are served as those bytes."""

from driftfit.core.result.fit import Fit, FitDetails, FitResult
from driftfit.worker import layout
from driftfit.worker.storage import Storage


def stored_fit(storage: Storage, job: str, attempt: int) -> Fit:
    return Fit(
        result=FitResult.model_validate_json(storage.get(layout.result_key(job, attempt))),
        details=FitDetails.model_validate_json(storage.get(layout.details_key(job, attempt))),
    )
