import pytest

from harness.gateway import Gateway


@pytest.fixture
def replicas(tmp_path, provider, postgres):
    """Two gateways that share only a database. They are configured, and not started."""
    database = (postgres, postgres.new_database())
    replicas = [Gateway(tmp_path / name, provider, database) for name in "ab"]
    yield replicas
    for replica in replicas:
        replica.stop()
