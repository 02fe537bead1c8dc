import os
import pathlib
import shutil
import subprocess
import tempfile

import pytest

from harness.gateway import BINARY, Gateway
from harness.servers import program

NOBODY = 65534


class Sandboxed(Gateway):
    """Its folder is the workspace, and its home and its commands may be another user's."""

    def spawn(self, *arguments, **options):
        if self.user == "root" and os.geteuid() != 0:
            self.prefix = ["unshare", "--map-root-user"]
        if self.user == "user" and os.geteuid() == 0:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.folder.parent], check=True)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        return super().spawn(*arguments, **options)

    def inside(self, mode, script, **options):
        return self.run("run", "--sandbox", mode, "--", "sh", "-c", script, **options)


@pytest.fixture(scope="session")
def public_binary():
    """Where any user can run it."""
    program("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield shutil.copy(BINARY, folder)


@pytest.fixture(params=["root", "user"])
def gateway(request, provider, public_binary):
    with tempfile.TemporaryDirectory() as folder:
        gateway = Sandboxed(pathlib.Path(folder, "work"), provider)
        gateway.user, gateway.binary = request.param, public_binary
        gateway.home = (gateway.folder / "home").rename(pathlib.Path(folder, "home"))
        gateway.env["HOME"] = str(gateway.home)
        yield gateway
        gateway.stop()
