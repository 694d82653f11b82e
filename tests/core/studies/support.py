"""Small studies, and other ways to run their parts."""

from driftfit.core.runtime import Runtime
from driftfit.core.spec.study import StudyRequest
from driftfit.core.studies import run_study, study_part

PAIR = {"model": {}, "values": {"x:x": -1, "y:x": 0.6, "y:y": -1}, "dt": 0.1, "horizon": 100}


def study(origin=None, runtime=None, **request):
    source = {"fit": "an id"} if origin else {"simulation": PAIR}
    request = StudyRequest.model_validate(source | {"replicates": 4, "seed": 1} | request)
    return run_study(request, runtime or Runtime(threads=1), origin)


def scattered(request, workers, parts_seen, progress=lambda *_: None, origin=None):
    """Parts are computed last to first, from the request's JSON, as another machine would."""

    def scatter(parts):
        parts_seen.extend(parts)
        theirs = StudyRequest.model_validate_json(request.model_dump_json())
        return reversed([study_part(theirs, part, Runtime(threads=2), origin) for part in reversed(parts)])

    return run_study(request, Runtime(progress, 1, scatter, workers), origin)
