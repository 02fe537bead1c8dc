"""Real PostgreSQL and real nginx, on ports of their own."""

import contextlib
import glob
import itertools
import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from .exchange import Watched
from .gateway import ROOT
from .script import PATIENCE

# Neither runs as root without more users than a namespace has.
AS_NOBODY = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []


def program(name, *folders):
    path = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    return path or pytest.skip(f"not installed: {name}")


RESERVATIONS = []


def free_port():
    """It stays bound without listening. So the system gives it to nobody else, and a server can still take it."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    port = reservation.getsockname()[1]
    # Other systems refuse the server's own bind.
    if sys.platform == "linux":
        RESERVATIONS.append(reservation)
    else:
        reservation.close()
    return port


def start(command, ready):
    process = subprocess.Popen(
        [*AS_NOBODY, *command], stderr=subprocess.PIPE, text=True, env={"PATH": os.environ["PATH"]}
    )
    process.log = Watched().follow(process.stderr)
    process.log.wait_for(ready)
    return process


class Postgres:
    def __init__(self, folder, *settings):
        initdb = pathlib.Path(program("initdb", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)))
        self.bin, self.folder, self.port, self.numbers = initdb.parent, folder / "pg", free_port(), itertools.count()
        self.settings = ["fsync=off", "unix_socket_directories=", "listen_addresses=127.0.0.1", *settings]
        options = ["--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C"]
        subprocess.run([*AS_NOBODY, initdb, *options, self.folder], check=True, stdout=subprocess.DEVNULL)
        self.start()

    def start(self):
        settings = [f"--{setting}" for setting in [*self.settings, f"port={self.port}"]]
        self.process = start([self.bin / "postgres", "-D", self.folder, *settings], "ready to accept connections")

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(PATIENCE)

    def url(self, name="postgres"):
        return f"postgres://test@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"db{next(self.numbers)}"
        self.sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def psql(self, url):
        return [self.bin / "psql", "--no-psqlrc", "-qAt", "-v", "ON_ERROR_STOP=1", url]

    def sql(self, url, statements):
        return subprocess.run(
            [*self.psql(url), "-c", statements], check=True, stdout=subprocess.PIPE, text=True
        ).stdout.strip()


@contextlib.contextmanager
def nginx(folder, site):
    """`site` is what goes into the http block."""
    temporary = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/nginx.pid; error_log stderr notice; events {{}} http {{ access_log off; {temporary} {site} }}"
    )
    process = start(
        [program("nginx", "/usr/sbin"), "-e", "stderr", "-c", folder / "nginx.conf"], "start worker process "
    )
    try:
        yield process
    finally:
        process.terminate()
        process.wait(PATIENCE)


def load_balancer(folder, replicas, port, admin_port):
    """The shipped nginx.conf without its TLS lines, in front of two running replicas."""
    site = re.sub(r"(?m)^ *ssl_.*$| ssl\b", "", (ROOT / "deploy/nginx.conf").read_text())
    for number, replica in enumerate(replicas, 1):
        site = site.replace(f"10.0.0.{number}:8787", f"127.0.0.1:{replica.port}")
        site = site.replace(f"10.0.0.{number}:8788", f"127.0.0.1:{replica.admin_port}")
    for own in [port, admin_port]:
        site = site.replace("listen 443", f"listen 127.0.0.1:{own}", 1)
    return nginx(folder, site)
