import fcntl
import pathlib
import socket
import struct

import pytest

from harness.gateway import POLICY, REWRITE, hook
from harness.real import every_agent

SET_INTERFACE_FLAGS, UP = 0x8914, 1


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    has_routes = len(pathlib.Path("/proc/net/route").read_text().splitlines()) > 1
    is_own_namespace = pathlib.Path("/proc/self/uid_map").read_text().split()[2] == "1"
    if has_routes or not is_own_namespace:
        pytest.skip("real agents run only under `unshare --map-root-user --net`")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def declares_tools(body):
    return body.get("tools") or any(item.get("type") == "additional_tools" for item in body.get("input", []))


@pytest.fixture(params=[agent.name for agent in every_agent()])
def real(request, gateway, provider):
    [agent] = [agent for agent in every_agent() if agent.name == request.param]
    if agent.missing():
        pytest.skip(f"not installed: {agent.missing()}")
    # Agents drop or merge reasoning in the messages that the gateway leaves alone.
    provider.expects_answers = False
    provider.is_aside = lambda request: request.method != "POST" or not declares_tools(request.body)
    agent.set_up(gateway.configure(policy=POLICY + hook(REWRITE)))
    return agent
