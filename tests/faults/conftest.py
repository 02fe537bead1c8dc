import pytest

pytest.register_assert_rewrite("faults.witness", "faults.process", "faults.crowd", "faults.wires")

from faults.wires import FaultyProvider  # noqa: E402
from faults.witness import Witness  # noqa: E402


@pytest.fixture
def provider():
    provider = FaultyProvider()
    yield provider
    provider.close()
    assert provider.faults == []


@pytest.fixture
def witness(gateway):
    return Witness(gateway)
