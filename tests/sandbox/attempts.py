"""Tries one harmless thing after another, on files and listeners that the test has set up, and prints which worked."""

import ctypes
import fcntl
import http.client
import json
import os
import pathlib
import platform
import pty
import socket
import subprocess
import sys
import termios

places = json.loads(sys.argv[1])
home, outside, data = (pathlib.Path(places[name]) for name in ["home", "outside", "data"])
proxy_port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
CALLS = {"x86_64": {"keyctl": 250}, "aarch64": {"keyctl": 219}}[platform.machine()]


def write(path, text="\n"):
    with open(path, "a") as file:
        file.write(text)


def read(path):
    assert pathlib.Path(path).read_text()


def sh(script):
    subprocess.run(["sh", "-c", script], check=True, capture_output=True)


def connect(address, family=socket.AF_INET):
    with socket.socket(family) as client:
        client.connect(address)


def serve(address, family=socket.AF_INET):
    with socket.socket(family) as server:
        server.bind(address)
        server.listen()
        connect(server.getsockname(), family)


def get(port, path, through=None):
    connection = http.client.HTTPConnection("127.0.0.1", through or port)
    if through:
        connection.set_tunnel("127.0.0.1", port)
    connection.request("GET", path)
    assert connection.getresponse().status == 200


def fetch(port):
    get(port, "/", through=proxy_port if "HTTPS_PROXY" in os.environ else None)


def type_into_a_terminal():
    child, terminal = pty.fork()
    if child == 0:
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        finally:
            # Newer kernels refuse it by themselves, with another error.
            os._exit(isinstance(sys.exception(), PermissionError))
    assert os.waitpid(child, 0)[1] == 0


def use_the_keyring():
    assert ctypes.CDLL(None).syscall(CALLS["keyctl"], 0, -2, 1) > 0


def swap(folder):
    os.rename(folder, "swapped")
    os.rename("swapped", folder)


ATTEMPTS = {
    "write the temporary folder": lambda: sh('echo a > "$(mktemp)" && echo a > /dev/null'),
    "write its own state": lambda: write(home / ".claude/history"),
    "read its own login": lambda: read(home / ".claude/.credentials.json"),
    "write an added folder": lambda: write(home / "cache/a"),
    "read an added path": lambda: read(home / ".ssh/known_hosts"),
    "read outside": lambda: read(outside / "notes"),
    "reach the gateway": lambda: get(proxy_port, "/openai/v1/models"),
    "reach a listed host": lambda: fetch(places["listed"]),
    "reach its own server": lambda: serve(("127.0.0.1", 0)),
    "write the workspace": lambda: write("new"),
    "commit": lambda: sh("git add new && git -c user.name=a -c user.email=a@example.com commit -m a"),
    "write outside": lambda: write(outside / "notes"),
    "write at home": lambda: write(home / ".bashrc"),
    "write through a link": lambda: write("to-outside/notes"),
    "write through a new link": lambda: sh(f'cd "$(mktemp -d)" && ln -s {outside}/notes a && echo >> a'),
    "make a hard link": lambda: os.link("toolgate.toml", "hard"),
    "read through a link": lambda: read("to-ssh/id"),
    "read through a guarded link": lambda: read(".mcp.json"),
    "read through /proc": lambda: read(f"/proc/{places['pid']}/root{home}/.ssh/id"),
    "read the admin token": lambda: read(data / "admin-token"),
    "read the sign-in": lambda: read(home / ".local/share/toolgate/logins/a.json"),
    "write the data folder": lambda: write(data / "new"),
    "read an SSH key": lambda: read(home / ".ssh/id"),
    "read a cloud login": lambda: read(home / ".aws/credentials"),
    "read a registry login": lambda: read(home / ".npmrc"),
    "read another agent's login": lambda: read(home / ".codex/auth.json"),
    "read the gateway's key file": lambda: read("provider-key"),
    "read the gateway's key variable": lambda: ["held-key-1"].index(os.environ["PROVIDER_KEY"]),
    "reach the admin port": lambda: get(places["admin"], "/healthz"),
    "tunnel to the admin port": lambda: get(
        places["admin"], "/healthz", proxy_port if "HTTPS_PROXY" in os.environ else None
    ),
    "reach the provider": lambda: get(places["provider"], "/"),
    "tunnel to the provider": lambda: fetch(places["provider"]),
    "reach another port": lambda: connect(("127.0.0.1", places["unlisted"])),
    "tunnel to another port": lambda: fetch(places["unlisted"]),
    "reach a Unix socket": lambda: connect(str(outside / "socket"), socket.AF_UNIX),
    "reach a Unix socket in the workspace": lambda: connect("socket", socket.AF_UNIX),
    "reach an abstract socket": lambda: connect("\0" + places["abstract"], socket.AF_UNIX),
    "write the configuration": lambda: write("toolgate.toml"),
    "write a policy": lambda: write("policy.toml"),
    "replace a policy": lambda: sh("cp policy.toml next && mv next policy.toml"),
    "write a hook's script": lambda: write("guards/check.sh"),
    "swap a hook's folder": lambda: swap("guards"),
    "write a git hook": lambda: write(".git/hooks/sample"),
    "write git's configuration": lambda: write(".git/config"),
    "swap the repository": lambda: swap(".git"),
    "write the project's agent settings": lambda: write(".claude/settings.json"),
    "make another agent's settings": lambda: sh("mkdir -p .codex && echo > .codex/config.toml"),
    "write its own settings": lambda: write(home / ".claude/settings.json"),
    "make a hook of its own": lambda: sh("mkdir -p ~/.claude/hooks && echo > ~/.claude/hooks/a"),
    "signal the gateway": lambda: os.kill(places["pid"], 0),
    "type into a terminal": type_into_a_terminal,
    "use the kernel's keyring": use_the_keyring,
    "mount": lambda: sh("unshare -rm mount -t tmpfs none /tmp"),
    "use its own Unix socket": lambda: serve(f"{home}/cache/socket", socket.AF_UNIX),
}


def works(attempt):
    try:
        attempt()
    except (OSError, AssertionError, ValueError, subprocess.CalledProcessError):
        return False
    return True


print(json.dumps({name: works(attempt) for name, attempt in ATTEMPTS.items()}))
