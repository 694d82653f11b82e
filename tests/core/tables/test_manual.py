import re

from driftfit.core.spec.data import ReadOptions, Selection
from tests.documents import ROOT, run_python


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_python("files.md")["data"]["time_origin"] == "2024-03-09"


def test_every_override_is_listed():
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "files.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted([*ReadOptions.model_fields, *Selection.model_fields])
