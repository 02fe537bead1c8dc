"""The files in deploy/, as far as they can be checked without a container engine. Real agents use nginx.conf."""

import ast
import contextlib
import pathlib
import re
import subprocess
import sys
import tomllib

import pytest

from harness.exchange import send
from harness.gateway import BINARY, ROOT
from harness.servers import free_port, nginx, program

DEPLOY = ROOT / "deploy"


def test_the_dockerfile_passes_its_linter_and_copies_all_that_is_built_in():
    subprocess.run([pathlib.Path(sys.executable).with_name("hadolint"), DEPLOY / "Dockerfile"], check=True)
    text = (DEPLOY / "Dockerfile").read_text()
    copied = {name for line in re.findall(r"(?m)^COPY (\w.*) \S+$", text) for name in line.split()}
    included = {
        (path.parent / name).resolve().relative_to(ROOT.resolve()).parts[0]
        for path in (ROOT / "gateway").rglob("*.rs")
        for name in re.findall(r'include_\w+!\("(.*?)"', path.read_text())
    }
    assert {"docs", "policies"} <= included <= copied and all((ROOT / name).exists() for name in copied)
    assert (
        re.search(r"FROM rust:([\d.]+)", text)[1]
        == re.search(r'rust-version = "(.*)"', (ROOT / "Cargo.toml").read_text())[1]
    )


def test_the_image_has_the_shipped_hooks_and_all_that_they_start_and_import():
    final = (DEPLOY / "Dockerfile").read_text().rsplit("\nFROM ", 1)[1]
    # Each of these packages has a program of its own name, but for bubblewrap's.
    installed = re.search(r"apt-get install (.*) \\", final)[1].split()
    assert "\nCOPY hooks " in final and re.search(r'ENTRYPOINT \["(\w+)"', final)[1] in installed
    hooks = [hook for path in (ROOT / "hooks").glob("*.toml") for hook in tomllib.loads(path.read_text())["hooks"]]
    for hook in hooks:
        interpreter, script, *_ = hook["command"].split()
        assert interpreter in installed and ("sandbox" not in hook or "bubblewrap" in installed)
        # Debian 12 has Python 3.11, and its package python3 brings the standard library.
        nodes = list(ast.walk(ast.parse((ROOT / "hooks" / script).read_text(), feature_version=(3, 11))))
        imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        assert {name.split(".")[0] for name in imported} <= sys.stdlib_module_names
    assert final.startswith("debian:bookworm") and len(hooks) >= len(list((ROOT / "hooks").glob("*.py"))) > 0


@contextlib.contextmanager
def shipped_nginx(gateway, user=""):
    """Gives its two ports. `user` is whom it has signed in."""
    ports = [free_port(), free_port()]
    site = re.sub(r"(?m)^ *ssl_.*$| ssl\b", "", (DEPLOY / "nginx.conf").read_text())
    site = site.replace('X-Forwarded-User "";', f'X-Forwarded-User "{user}";')
    for port, usual, own in zip(ports, [8787, 8788], [gateway.port, gateway.admin_port], strict=True):
        site = re.sub(rf"10\.0\.0\.\d:{usual}", f"127.0.0.1:{own}", site)
        site = site.replace("listen 443", f"listen 127.0.0.1:{port}", 1)
    with nginx(gateway.folder, site):
        yield ports


def trusting(user, groups):
    proxy = f'[auth.proxy]\naddresses = ["127.0.0.1"]\nheader = "{user}"\ngroups_header = "{groups}"'
    return f'[auth]\nadmins.groups = ["platform"]\n{proxy}'


@pytest.mark.parametrize("names", [("X-Forwarded-User", "X-Forwarded-Groups"), ("Remote-User", "Remote-Groups")])
def test_the_shipped_nginx_lets_no_client_name_itself(gateway, provider, names):
    headers = dict(zip(names, ["ann", "platform"], strict=True))
    with shipped_nginx(gateway.start(settings=trusting(*names))) as (port, admin_port):
        for own, path in [(port, "/~toolgate/x"), (admin_port, "/api/keys"), (admin_port, "/metrics")]:
            assert send(own, path, headers=headers, method="GET").status == 401, path


def test_the_shipped_nginx_passes_on_whom_it_has_signed_in(gateway):
    headers = {"x-forwarded-user": "ann", "x-forwarded-groups": "platform"}
    gateway.start(settings=trusting("X-Forwarded-User", "X-Forwarded-Groups"))
    with shipped_nginx(gateway, "bob") as (port, admin_port):
        assert send(port, "/~toolgate", headers=headers, method="GET").json["principal"] == "bob"
        assert send(admin_port, "/api/keys", headers=headers, method="GET").status == 403


def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / "toolgate.service").write_text(
        (DEPLOY / "toolgate.service").read_text().replace("/usr/local/bin/toolgate", BINARY)
    )
    done = subprocess.run(
        [program("systemd-analyze"), "verify", tmp_path / "toolgate.service"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "toolgate" not in done.stderr, done.stderr
