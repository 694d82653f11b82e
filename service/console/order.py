"""What the command was asked for, and the fit request that follows from it."""

import csv
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from driftfit.core.errors import InputError
from driftfit.core.result.fit import FitResult
from driftfit.core.spec.data import ReadOptions, Selection
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.spec.estimator import Estimator
from driftfit.core.spec.fit import FitRequest

STANDARD_INPUT = Path("-")

# Where each field stands in a request. A flag has the name of the field that it sets.
_SECTIONS = {
    **dict.fromkeys(Selection.model_fields, ("data",)),
    **dict.fromkeys(ReadOptions.model_fields, ("data", "read")),
    **dict.fromkeys([*DictionaryModel.model_fields, "drift", "diffusion", "parameters"], ("model",)),
    **dict.fromkeys(["intensity", "counts", "mark", "decay"], ("model",)),
    **dict.fromkeys(Estimator.model_fields, ("estimator",)),
    "level": (),
}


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
            if name in _SECTIONS and value not in (None, (), []):
                _assign(document, (*_SECTIONS[name], name), _flag_value(name, value))
        for assignment in self.assignments:
            field, sign, text = assignment.partition("=")
            if not sign:
                raise InputError(f"--set takes FIELD=VALUE, such as q=0.7, not {assignment!r}.")
            place = field.strip().split(".")
            _assign(document, (*_SECTIONS.get(place[0], ()), *place), _json_or_text(text))
        try:
            request = FitRequest.model_validate(document)
        except ValidationError as error:
            from driftfit.service.documents import _explain

            raise InputError(_explain(error, document)) from None
        self._check_sources(request)
        return request

    def check_outputs(self) -> None:
        """Before the work, so that none is lost to a mistyped path, and no input is overwritten."""
        taken = [path for path in (self.file, self.events, self.spec) if path]
        for flag, path in (("--report", self.report), ("--csv", self.csv)):
            if path is None:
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
        """How to give, on a command line, the first field that a message names."""
        field = next((word for word in message.split("`")[1::2] if word in _SECTIONS), None)
        if field is None or self.flags.get(field):
            return ""
        flag = "term" if field == "terms" else field.replace("_", "-")
        return f" Here, `{field}` is {f'--{flag}' if field in self.flags else f'--set {field}=VALUE'}."

    def _check_sources(self, request: FitRequest) -> None:
        data, kind = request.data, request.model.kind
        if not (self.file or data.table or data.simulation or data.dataset or kind == "quadratic"):
            raise InputError("Name the file to fit: driftfit fit FILE. See --help.")
        if self.file and data.dataset:
            raise InputError("There are two sources of data, FILE and `data.dataset`. Leave one out.")
        if self.events and kind != "cox":
            raise InputError("--events is for a `cox` model. Add --kind cox, or leave it out.")
        if not self.url and (data.dataset or (getattr(request.model, "events", None) and not self.events)):
            raise InputError("The spec names a dataset of a service. Give its --url, or use FILE and --events instead.")


@dataclass(frozen=True)
class Outcome:
    result: FitResult
    report: str | None
    """The page, if one was ordered."""


def _read_spec(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a JSON object, in braces.")
    return document


def _flag_value(name: str, value: Any) -> Any:
    match name:
        case "columns" | "inputs":
            lines = [" ".join(text.splitlines()) for text in value]
            return [cell.strip() for line in csv.reader(lines, skipinitialspace=True) for cell in line if cell.strip()]
        case "polynomial" | "tuning":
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
