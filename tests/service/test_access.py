"""The explicit opt-out. The default and keys are tested on running services."""

import pytest
from starlette.datastructures import Headers

from driftfit.service.access import ANONYMOUS, Access, check_address
from driftfit.worker.problems import Refusal
from driftfit.worker.settings import Settings, SetupError


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "driftfit.example"])
def test_listening_beyond_loopback_needs_keys_or_the_opt_out(host):
    with pytest.raises(SetupError, match="DRIFTFIT_API_KEYS"):
        check_address(host, Settings(api_keys=[], allow_anonymous=False))
    check_address(host, Settings(api_keys=["key"]))
    check_address(host, Settings(allow_anonymous=True))


def test_the_opt_out_allows_any_host_name_but_no_other_sites_page():
    access, host = Access(Settings(api_keys=[], allow_anonymous=True)), {"host": "driftfit.example"}
    assert access.owner(Headers(host), private=True) == ANONYMOUS
    with pytest.raises(Refusal, match="Origin"):
        access.owner(Headers(host | {"origin": "https://pages.example"}), private=True)
