import json
import subprocess
import sys

from tests.documents import ROOT


def test_no_first_job_compiles_a_loop_or_loads_a_numerical_library():
    """In a new interpreter, since other tests warm this one."""
    outcome = subprocess.run([sys.executable, "-m", "tests.worker.first_jobs"], cwd=ROOT, capture_output=True)
    assert outcome.returncode == 0, outcome.stderr.decode()
    found = json.loads(outcome.stdout)
    assert found["warm"] > 0
    assert found["loops"] == []
    assert [name for name in found["modules"] if name.startswith(("scipy", "sklearn", "driftfit"))] == []
