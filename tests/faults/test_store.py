"""A store that is full, read-only, locked, damaged, or from a newer version."""

import contextlib
import os
import pathlib
import random
import resource
import sqlite3
import subprocess

import pytest

from faults.process import MIB
from faults.witness import denied, marked
from harness import apis
from harness.script import PATIENCE, Pause, Text

pytestmark = pytest.mark.sqlite
COMMANDS = ["serve", "audit export", "audit verify", "keys create somebody"]


class SmallDisk:
    """A tmpfs on the data folder, in namespaces that only the gateway and its commands enter."""

    SIZE = 8 * MIB

    def __init__(self, gateway, holder):
        self.gateway, self.data = gateway, gateway.folder / "data"
        self.filler = pathlib.Path(f"/proc/{holder.pid}/root{self.data}/filler")
        gateway.prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]

    def fill(self, leaving=0):
        disk = os.statvfs(self.filler.parent)
        assert disk.f_blocks * disk.f_frsize == self.SIZE, "this is not the small disk"
        self.filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize - leaving))

    def remount(self, how):
        subprocess.run([*self.gateway.prefix, "mount", "-o", f"remount,bind,{how}", self.data], check=True)


@pytest.fixture
def disk(gateway):
    (gateway.folder / "data").mkdir()
    script = f"mount -t tmpfs -o size={SmallDisk.SIZE},mode=700 tmpfs data && echo mounted && exec cat"
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script],
        cwd=gateway.folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n", "this test needs user namespaces"
        yield SmallDisk(gateway, holder)


def opened(gateway):
    return contextlib.closing(sqlite3.connect(gateway.folder / "data/toolgate.db", PATIENCE, isolation_level=None))


def used_store(gateway, witness):
    """Of a gateway that has ended, with everything in the one file."""
    gateway.start()
    witness.step([denied(), *(marked() for _ in range(40))])
    gateway.finish().sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return gateway.folder / "data/toolgate.db"


def attempt(witness, api=apis.ANTHROPIC, streamed=True):
    """All that the agent gets for a response with an allowed call."""
    witness.gateway.provider.script.clear()
    witness.gateway.provider.says([Text("Looking."), marked()])
    return witness.wire(api, streamed).send().read().tail.decode()


def assert_releases_nothing(witness, cause):
    for api in apis.ALL:
        for streamed in [True, False]:
            reply = attempt(witness, api, streamed)
            assert "the store failed" in reply and cause in reply and "touch" not in reply


def test_a_full_disk_releases_nothing_until_there_is_room_again(gateway, provider, witness, disk):
    gateway.start()
    agent = witness.agent()
    provider.says([denied()], [marked()])
    agent.step("before")
    disk.fill()
    assert_releases_nothing(witness, "full")
    disk.filler.unlink()
    provider.says([Text("Done.")])
    assert agent.step().text == "Done."
    witness.assert_sound()


def test_a_disk_that_fills_within_a_write_leaves_a_log_that_verifies(gateway, witness, disk):
    gateway.start()
    for pages in [1, 3, 7, 20, 45]:
        disk.fill(leaving=pages * os.sysconf("SC_PAGESIZE"))
        assert any("the store failed" in attempt(witness) for _ in range(100))
        disk.filler.unlink()
        witness.assert_serves()
    witness.assert_sound()


def test_a_start_on_a_full_disk_is_refused_and_works_once_there_is_room(gateway, witness, disk):
    gateway.start()
    witness.assert_serves()
    gateway.stop()
    disk.fill()
    said = witness.refusal("serve")
    assert "full" in said or "No space left" in said
    disk.filler.unlink()
    gateway.start()
    witness.assert_sound()


def test_a_start_on_a_read_only_disk_is_refused(gateway, witness, disk):
    gateway.start()
    witness.assert_serves()
    gateway.finish()
    disk.remount("ro")
    said = witness.refusal("serve")
    assert "Read-only file system" in said and str(disk.data) in said
    disk.remount("rw")
    gateway.start()
    witness.assert_sound()


def test_a_read_only_store_file_is_refused_untouched(gateway, witness):
    store = used_store(gateway, witness)
    store.chmod(0o400)
    # In a user namespace without a mapping, even root is bound by a file's mode.
    gateway.prefix = ["unshare", "--user"]
    witness.assert_refuses("serve", "(?i)read-?only|permission denied")
    for path in store.parent.glob("toolgate.db*"):
        path.chmod(0o600)
    gateway.start()
    witness.assert_sound()


def test_a_store_that_stops_taking_writes_releases_nothing_until_it_takes_them_again(gateway, witness):
    # A mode or a remount does not reach a file that is open. A size limit does, with an error if its signal is ignored.
    gateway.prefix = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"]
    gateway.start()
    witness.assert_serves()
    usual = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    assert_releases_nothing(witness, "I/O error")
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, usual)
    witness.assert_sound()


def test_a_store_that_stays_locked_releases_nothing_and_says_so(gateway, provider, witness):
    gateway.start()
    provider.says([Text("Looking."), pause := Pause(), marked()])
    exchange = witness.agent().begin("go")
    exchange.seen.wait_for(r"ing\.")
    with opened(gateway) as store:
        store.execute("BEGIN IMMEDIATE")
        pause.resume.set()
        assert b"locked" in exchange.done().body and b"touch" not in exchange.body
    witness.assert_sound()


def test_a_reader_that_never_ends_its_transaction_holds_up_no_call(gateway, witness):
    gateway.start()
    with opened(gateway) as store:
        store.execute("BEGIN")
        store.execute("SELECT count(*) FROM events").fetchone()
        witness.assert_sound()


def test_a_start_on_a_locked_store_is_refused(gateway, witness):
    used_store(gateway, witness)
    with opened(gateway) as store:
        store.execute("BEGIN EXCLUSIVE")
        assert "locked" in witness.refusal("serve")
    gateway.start()
    witness.assert_sound()


def rubbish(length):
    return random.Random(1).randbytes(length)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: rubbish(100) + whole[100:],
        lambda whole: whole[:100] + rubbish(3996) + whole[4096:],
        lambda whole: whole[:4096] + rubbish(len(whole) - 4096),
        lambda whole: whole[: len(whole) // 2],
        lambda whole: bytes(len(whole)),
    ],
    ids=["header", "schema", "tables", "cut", "zeroed"],
)
def test_a_damaged_store_file_is_refused_untouched(gateway, witness, damage):
    store = used_store(gateway, witness)
    whole = store.read_bytes()
    store.write_bytes(damage(whole))
    for command in COMMANDS:
        witness.assert_refuses(command, "damaged|malformed|not a database")
    store.write_bytes(whole)
    gateway.start()
    witness.assert_sound()


def test_damage_deep_in_the_log_fails_its_verification(gateway, witness):
    # A start cannot read all of a large file, so finding this is left to `audit verify`.
    store = used_store(gateway, witness)
    whole, size = store.read_bytes(), int(gateway.sql("PRAGMA page_size"))
    pages, mark = [whole[at : at + size] for at in range(0, len(whole), size)], sorted(witness.received)[20]
    store.write_bytes(b"".join(rubbish(size) if mark in page else page for page in pages))
    for command in ["audit verify", "audit export"]:
        assert "malformed" in witness.refusal(*command.split())
    store.write_bytes(whole)
    gateway.start()
    witness.assert_sound()


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_store_from_a_newer_version_is_refused_untouched_by_every_command(gateway, witness, journal):
    used_store(gateway, witness)
    version = int(gateway.sql("PRAGMA user_version"))
    gateway.sql(f"PRAGMA journal_mode = {journal}")
    gateway.sql(f"PRAGMA user_version = {version + 1}")
    for command in COMMANDS:
        witness.assert_refuses(command, "upgrade toolgate")
    gateway.sql(f"PRAGMA user_version = {version}")
    gateway.start()
    witness.assert_sound()
