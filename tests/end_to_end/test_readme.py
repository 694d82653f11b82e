"""The README's commands, as typed but for the port and the folders."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from tests.documents import ROOT, code_blocks
from tests.processes import Process, Redis, Worker, free_port, program

SERVE, POST, FIT = (block.strip() for block in code_blocks("../README.md", "sh"))


class Make(Process):
    # Make passes this signal on to its command, and no other.
    stop_signal = signal.SIGTERM

    def __init__(self, folder, **variables):
        self.port = free_port()
        variables["ARGS"] = f"--port {self.port} --data-dir {folder / 'data'}"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("DRIFTFIT_", "MAKE"))}
        super().__init__(SERVE.split(), folder / "make.log", cwd=ROOT, env=inherited | variables)

    def is_ready(self):
        return httpx.get(f"http://127.0.0.1:{self.port}/healthz", trust_env=False).is_success


def shell(command):
    environment = os.environ | {"no_proxy": "localhost"}
    return subprocess.run(command, shell=True, cwd=ROOT, env=environment, check=True, capture_output=True).stdout


@pytest.mark.parametrize("celery", [False, True], ids=["alone", "with Celery"])
def test_serve_and_post(celery, tmp_path):
    program("curl")
    with ExitStack() as stack:
        broker = stack.enter_context(Redis(tmp_path)).url if celery else None
        server = stack.enter_context(Make(tmp_path, **({"DRIFTFIT_BROKER_URL": broker} if celery else {})))
        if celery:
            stack.enter_context(Worker(tmp_path, broker_url=broker, concurrency=1))
        job = json.loads(shell(POST.replace(":8000", f":{server.port}")))
    assert job["status"] == "succeeded"
    result = job["result"]
    assert len(result["equations"]) == 31 and "LPut:LPut" in result["support"]
    assert all(each["ci"][0] < each["estimate"] < each["ci"][1] for each in result["coefficients"])
    assert "inertial or filtered" in result["diagnostics"]["smoothness"]["message"]


def test_fit_without_a_server(tmp_path):
    assert b"dLPut = " in shell(FIT.replace("report.html", str(tmp_path / "report.html")))
    assert "LPut" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file
