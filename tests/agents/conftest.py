import pytest

from harness.real import every_agent, prepared, require_loopback_only
from harness.real_clouds import on_clouds


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    require_loopback_only()


@pytest.fixture(params=[agent.name for agent in every_agent()])
def real(request, gateway, provider):
    [agent] = [agent for agent in every_agent() + on_clouds() if agent.name == request.param]
    yield prepared(agent, gateway, provider)
    agent.tear_down()
