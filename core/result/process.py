"""A fitted process as it is stored. The fields are those of `Process` and `Fitted`, with formulas as text."""

from collections.abc import Mapping
from typing import Literal

from driftfit.core.result.base import Answer

_Floats = tuple[float, ...]
_Pair = tuple[float, float]
_Rows = tuple[_Floats, ...]
_EventSampling = tuple[
    bool, tuple[str, ...], float, _Pair | None, tuple[float, float, bool] | None, Mapping[str, float]
]


class StoredDictionary(Answer):
    equations: tuple[str, ...]
    columns: tuple[str, ...]
    degree: int | None
    formulas: list[str]
    shared: dict[str, dict[str, str]]
    part: Literal["drift", "intensity", "log_intensity"]


class StoredProcess(Answer):
    format: Literal[2] = 2
    states: tuple[str, ...]
    drift: list[str]
    noise: list[list[tuple[int, float, str]]]
    inputs: tuple[str, ...]
    events: list[tuple[str, str, dict[str, str]]]
    observed: list[tuple[str, str, float]]
    dictionary: StoredDictionary | None
    values: dict[str, float]
    bounds: dict[str, tuple[float | None, float | None]]
    nuisance: tuple[str, ...]
    end_time: float
    last: dict[str, float]
    step: float | None
    is_chain: bool
    spread: tuple[list[list[float]], dict[str, list[float]]] | None = None
    first: dict[str, float] = {}
    forcing: tuple[str, ...] = ()
    jumps: list[tuple[str, float, float, float, str]] = []
    delays: dict[str, tuple[str, int]] = {}
    scattered: dict[str, float] = {}
    cascade: tuple[_Floats, _Floats, tuple[_Pair, ...], float | None, _Rows, _Pair, _Rows] | None = None
    history: dict[str, list[float]] = {}
    held: list[str] = []
    filtering: list[dict[str, str]] = [{}, {}, {}, {}]
    outliers: dict[str, _Pair] = {}
    recording: _EventSampling | None = None
