"""`python -m driftfit.service` is the `driftfit` command."""

from driftfit.service.cli import app

app(prog_name="driftfit")
