import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import apis  # noqa: E402
from harness.client import Agent  # noqa: E402
from harness.gateway import Gateway  # noqa: E402
from harness.provider import Provider  # noqa: E402
from harness.script import Text, bash  # noqa: E402
from harness.servers import Postgres  # noqa: E402
from harness.slack import Slack  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep each gateway's store in PostgreSQL")


def pytest_collection_modifyitems(config, items):
    """To keep the suite short, the `api` fixture gives Bedrock's APIs only to the tests that ask for them."""
    marked = pytest.Item.get_closest_marker
    items[:] = [item for item in items if marked(item, "with_clouds") or not marked(item, "cloud_api")]
    if not os.environ.get("TEST_LONG"):
        items[:] = [item for item in items if not is_long(item, config.getoption("postgres"))]


def is_long(item, is_on_postgres):
    """The store treats the APIs alike, so its second database usually gets one that sends its history and one that need not."""
    api = item.callspec.params.get("api") if hasattr(item, "callspec") else None
    is_further_api = api not in (None, apis.ANTHROPIC, apis.RESPONSES)
    return item.get_closest_marker("long") or (is_on_postgres and is_further_api)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"a skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    postgres = Postgres(tmp_path_factory.mktemp("postgres"))
    yield postgres
    postgres.stop()


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()
    assert provider.faults == []


@pytest.fixture
def slack():
    slack = Slack()
    yield slack
    slack.close()
    assert slack.faults == []


@pytest.fixture
def gateway(tmp_path, provider, request):
    """Configured, and not started."""
    postgres = request.config.getoption("postgres") and request.getfixturevalue("postgres")
    gateway = Gateway(tmp_path, provider, postgres and (postgres, postgres.new_database()))
    yield gateway
    gateway.stop()


@pytest.fixture(
    params=[*apis.ALL, *(pytest.param(api, marks=[pytest.mark.slow, pytest.mark.cloud_api]) for api in apis.CLOUDS)],
    ids=lambda api: api.name,
)
def api(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def streamed(request):
    return request.param


@pytest.fixture
def agent(gateway, api, streamed):
    """One for each API, streamed and not."""
    return Agent(gateway, api, streamed)


@pytest.fixture
def one_agent(gateway):
    """For what does not depend on the API."""
    return Agent(gateway, apis.ANTHROPIC)


@pytest.fixture
def judged(gateway, provider, one_agent):
    """The verdict on one call under a policy, with asks denied at once."""

    def judged(policy="", call=None, **configuration):
        gateway.stop()
        gateway.start(policy=policy, **configuration)
        one_agent.headers["x-toolgate-ask"], one_agent.history = "never", []
        provider.forget()
        provider.script.clear()
        provider.says([call or bash("ls", timeout=5)], [Text("Done.")])
        reply = one_agent.step("go")
        return gateway.events("verdict")[-1] | {"released": [call.input for call in reply.calls]}

    return judged
