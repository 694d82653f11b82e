"""What the command was asked for, and the fit request that follows from it."""

import csv
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driftfit.core.errors import InputError
from driftfit.core.result.fit import FitResult
from driftfit.core.spec.data import ReadOptions, Selection
from driftfit.core.spec.estimator import Estimator
from driftfit.core.spec.fit import MODELS, FitRequest
from driftfit.core.spec.validation import validated

STANDARD_STREAM = Path("-")
_DEFAULT_KIND = FitRequest().model.kind

_MODEL_FIELDS = [(name, kind) for kind, model in MODELS.items() if model.takes_data for name in model.model_fields]
# Where each field stands in a request. A flag has the name of the field that it sets, but --events is a file.
_SECTIONS = {
    **dict.fromkeys(Selection.model_fields, ("data",)),
    **dict.fromkeys(ReadOptions.model_fields, ("data", "read")),
    **dict.fromkeys((name for name, _ in _MODEL_FIELDS if name != "events"), ("model",)),
    **dict.fromkeys(Estimator.model_fields, ("estimator",)),
    "level": (),
}
# A field that only one kind of model has implies that kind.
_OWNERS = Counter(name for name, _ in _MODEL_FIELDS)
_IMPLIED_KINDS = {name: kind for name, kind in _MODEL_FIELDS if _OWNERS[name] == 1}


@dataclass(frozen=True)
class Order:
    file: Path | None
    events: Path | None
    spec: Path | None
    flags: Mapping[str, Any]
    assignments: Sequence[str]
    url: str | None
    as_json: bool
    report: Path | None
    csv: Path | None

    def request(self) -> FitRequest:
        """The spec, overridden by the flags, overridden by `--set`."""
        document = _read_spec(self.spec) if self.spec else {}
        for name, value in self.flags.items():
            if name in ("drift", "diffusion"):
                for text in value or ():
                    column, formula = _sides(text, f"--{name} takes COLUMN=FORMULA, such as x=a*x")
                    _assign(document, ("model", name, column), formula)
            elif name in _SECTIONS and value not in (None, (), []):
                _assign(document, (*_SECTIONS[name], name), _flag_value(name, value))
        for assignment in self.assignments:
            field, text = _sides(assignment, "--set takes FIELD=VALUE, such as q=0.7")
            place = field.split(".")
            _assign(document, (*_SECTIONS.get(place[0], ()), *place), _json_or_text(text))
        if isinstance(model := document.setdefault("model", {}) if self.events else document.get("model"), dict):
            implied = (_IMPLIED_KINDS.get(name) for name in [*model, *["events"] * bool(self.events)])
            model.setdefault("kind", next(filter(None, implied), _DEFAULT_KIND))
        request = validated(FitRequest, document)
        self._check_sources(request)
        return request

    def check_outputs(self) -> None:
        """Before the work, so that none is lost to a mistyped path, and no input is overwritten."""
        if [self.report, self.csv].count(STANDARD_STREAM) + self.as_json > 1:
            raise InputError("Only one of --json, --report - and --csv - can have the standard output.")
        taken = [path for path in (self.file, self.events, self.spec) if path]
        for flag, path in (("--report", self.report), ("--csv", self.csv)):
            if path is None or path == STANDARD_STREAM:
                continue
            if any(_is_same(path, other) for other in taken):
                raise InputError(f"{flag} would overwrite {path}, which this command also uses. Give it another name.")
            if (
                path.is_dir()
                or not path.parent.is_dir()
                or not os.access(path if path.exists() else path.parent, os.W_OK)
            ):
                raise InputError(f"{flag} cannot write {path}. Name a file in a folder that exists and is writable.")
            taken.append(path)

    def hint(self, message: str) -> str:
        """How to give, on a command line, the fields that a message names and that no flag has set."""
        words = (word.partition(":")[0].rpartition(".")[2] for word in message.split("`")[1::2])
        fields = dict.fromkeys(word for word in words if word in _SECTIONS and not self.flags.get(word))
        flags = {name: "--term" if name == "terms" else f"--{name.replace('_', '-')}" for name in self.flags}
        ways = [flags.get(field, f"--set {field}=VALUE") for field in fields]
        return f" On the command line: {', '.join(ways)}." if ways else ""

    def _check_sources(self, request: FitRequest) -> None:
        data, model = request.data, request.model
        if not (self.file or data.table or data.simulation or data.dataset or not model.takes_data):
            raise InputError("Name the file to fit: driftfit fit FILE. See --help.")
        if self.file and data.dataset:
            raise InputError("There are two sources of data, FILE and `data.dataset`. Leave one out.")
        if self.events and "events" not in type(model).model_fields:
            raise InputError("--events is for a `cox` model. Leave it out, or the other `kind`.")
        if not self.url and (data.dataset or (model.events_dataset and not self.events)):
            raise InputError("The spec names a dataset of a service. Give its --url, or use FILE and --events instead.")


@dataclass(frozen=True)
class Outcome:
    result: FitResult
    report: str | None
    """The page, if one was ordered."""
    job: str | None = None
    """The job's address, where a service keeps one."""


def _read_spec(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a JSON object, in braces.")
    return document


def _sides(assignment: str, form: str) -> tuple[str, str]:
    left, sign, right = assignment.partition("=")
    if not sign:
        raise InputError(f"{form}, not {assignment!r}.")
    return left.strip(), right


def _flag_value(name: str, value: Any) -> Any:
    match name:
        case "columns" | "inputs":
            lines = [" ".join(text.splitlines()) for text in value]
            return [cell.strip() for line in csv.reader(lines, skipinitialspace=True) for cell in line if cell.strip()]
        case "polynomial" | "order" | "tuning":
            return _json_or_text(value)
        case "dt":
            try:
                above, _, below = value.partition("/")
                return float(above) / float(below or 1)
            except (ValueError, ZeroDivisionError):
                raise InputError(f"--dt takes a number, such as 0.5 or 1/12, not {value!r}.") from None
    return value


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _assign(document: dict[str, Any], place: Sequence[str], value: Any) -> None:
    for depth, step in enumerate(place[:-1], 1):
        if document.get(step) is None:
            document[step] = {}
        document = document[step]
        if not isinstance(document, dict):
            raise InputError(f"`{'.'.join(place[:depth])}` is not a JSON object, so it has no field `{place[depth]}`.")
    document[place[-1]] = value


def _is_same(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()
