from types import SimpleNamespace

import pytest

from autodev.agents.evidence import Evidence
from autodev.handlers.task.change import Proof
from autodev.handlers.views.evidence import conclusion


@pytest.mark.parametrize(
    ("output", "blamed"),
    [
        ("getaddrinfo ENOTFOUND db", True),
        ("Connection refused", True),
        ("ModuleNotFoundError: No module named x", False),
    ],
)
def test_the_network_is_blamed_only_for_its_own_errors(output, blamed):
    proof = Proof(evidence=Evidence(ran=True, excerpt=output), suites=["pytest"])
    assert ("need the network" in conclusion(SimpleNamespace(plan=None), proof)[1]) == blamed
