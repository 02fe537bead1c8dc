import pytest

from harness.more_agents import every_agent
from harness.real import prepared, require_loopback_only


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    require_loopback_only()


@pytest.fixture(params=[agent.name for agent in every_agent()])
def real(request, gateway, provider):
    [agent] = [agent for agent in every_agent() if agent.name == request.param]
    return prepared(agent, gateway, provider)
