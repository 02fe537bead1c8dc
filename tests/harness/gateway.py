"""The real binary, with a configuration and a home folder of its own."""

import contextlib
import json
import os
import pathlib
import re
import shlex
import signal
import sqlite3
import subprocess
import time

import jsonschema

from .exchange import Watched, send
from .script import PATIENCE

ROOT = pathlib.Path(__file__).parents[2]
BINARY = os.path.abspath(os.environ.get("TOOLGATE_BINARY", ROOT / "target/debug/toolgate"))

EVENT_SCHEMA = jsonschema.Draft7Validator(
    json.loads((ROOT / "docs/audit-event.schema.json").read_text()) | {"additionalProperties": False}
)

POLICY = """
[[rules]]
id = "no-denied"
match = ["Bash(touch denied-*)"]
effect = "deny"
reason = "those files are forbidden"

[[rules]]
id = "no-halted"
match = ["Bash(touch halted-*)"]
effect = "halt"
reason = "that ends the turn"

[[rules]]
id = "ask-first"
match = ["Bash(touch asked-*)"]
effect = "ask"
reason = "those files need a yes"
"""

# No cloud's chain may look for a metadata service.
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "AZURE_TOKEN_CREDENTIALS": "dev"}

KEYS = "[auth]\nkeys = true"

REWRITE = r"""sed -n 's/.*"tool_input":{[^}]*"command":"touch draft-\([a-z0-9]*\)".*/{"updated_input":{"command":"touch final-\1"}}/p'"""


def hook(command, event="PreToolUse", **settings):
    entries = {"event": event, "command": command, **settings}
    return "\n[[hooks]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in entries.items())


def printing(reply):
    return f"echo {shlex.quote(json.dumps(reply))}"


class Gateway:
    def __init__(self, folder, provider, database=None):
        """`database` is a PostgreSQL server and a URL, in place of SQLite."""
        self.folder, self.provider, self.database, self.process = folder, provider, database, None
        self.config = folder / "toolgate.toml"
        (folder / "home").mkdir(parents=True, exist_ok=True)
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(folder / "home"), **NO_METADATA}
        self.prefix, self.binary = [], BINARY
        self.listen = self.admin_listen = "127.0.0.1:0"
        # Entries that every later configuration has too.
        self.more_upstreams = ""
        self.configure()

    def configure(self, policy=POLICY, settings="", upstream="", url=None, policies=()):
        """`upstream` holds more keys for every upstream, and `policies` more entries for that list."""
        names = ["anthropic", "openai", "chatgpt", "gemini", "deepseek"]
        names += [] if "[upstreams.bedrock]" in settings else ["bedrock"]
        upstreams = "".join(f'[upstreams.{name}]\nurl = "{url or self.provider.url}"\n{upstream}\n' for name in names)
        listed = re.sub(r'"(\w+)": ', r"\1 = ", json.dumps(["policy.toml", *policies], default=str))
        top = (
            f'listen = "{self.listen}"\nadmin_listen = "{self.admin_listen}"\ndata_dir = "data"\npolicies = {listed}\n'
        )
        top += f'store.url = "{self.database[1]}"\n' if self.database else ""
        (self.folder / "policy.toml").write_text(policy)
        self.config.write_text(f"{top}{settings}\n{upstreams}{self.more_upstreams}")
        return self

    def start(self, **configuration):
        if configuration:
            self.configure(**configuration)
        self.process = self.spawn("serve", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.log, self.questions_seen = Watched().follow(self.process.stdout), 0
        self.port, self.admin_port = map(int, self.log.wait_for(r"listening on \S+:(\d+) \(admin: \S+:(\d+)\)"))
        self.admin_url = f"http://127.0.0.1:{self.admin_port}"
        return self

    def stop(self, how=signal.SIGKILL):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(PATIENCE)
            self.process = None
            assert "panicked" not in self.log.text, self.log.text

    def restart(self):
        self.stop()
        return self.start()

    def spawn(self, *arguments, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "cwd": self.folder, **options}
        return subprocess.Popen(
            [*self.prefix, self.binary, "--config", self.config, *arguments],
            env=self.env | (env or {}),
            text=True,
            **options,
        )

    def run(self, *arguments, input="", **options):
        process = self.spawn(
            *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
        )
        stdout, stderr = process.communicate(input, timeout=3 * PATIENCE)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def output(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def events(self, kind=None, *filters):
        """Every event that a test looks at is held against the published schema."""
        events = map(json.loads, self.output("audit", "export", *filters).splitlines())
        events = [event for event in events if kind in (None, event["type"])]
        for event in events[:100]:
            EVENT_SCHEMA.validate(event)
        return events

    def key(self, name, *flags):
        return self.output("keys", "create", name, *flags).strip()

    def sql(self, statement):
        """Runs it on the store, and returns the first value that it gives, as text."""
        if self.database:
            return self.database[0].sql(self.database[1], statement)
        with contextlib.closing(sqlite3.connect(self.folder / "data/toolgate.db", isolation_level=None)) as store:
            return str((store.execute(statement).fetchone() or [""])[0])

    def until(self, holds):
        """For a state that no event announces. Each look is a request or a command, which paces the loop."""
        deadline = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < deadline, "it never came to hold"

    def open_ports(self):
        own = {os.readlink(link) for link in pathlib.Path(f"/proc/{self.process.pid}/fd").iterdir()}
        rows = [line.split() for line in pathlib.Path("/proc/net/tcp").read_text().splitlines()[1:]]
        return [int(row[1].split(":")[1], 16) for row in rows if f"socket:[{row[9]}]" in own]

    def write(self, name, content):
        """A file in its folder. Content that is no string is written as JSON."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        path.chmod(0o755)
        return path

    def seen(self, name="seen"):
        """What hooks have added to a file with `cat >> seen`."""
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def finish(self):
        """Stops it once its background hooks have ended."""
        self.stop(signal.SIGTERM)
        return self

    @property
    def token(self):
        return {"authorization": f"Bearer {(self.folder / 'data/admin-token').read_text().strip()}"}

    def admin(self, path, body=None, headers=None, method=None):
        """With a body it is a POST, and without headers it has the admin token."""
        headers = self.token if headers is None else headers
        return send(self.admin_port, path, body, headers, method or ("GET" if body is None else "POST"))

    def browser(self, link):
        """The headers that a page sends once it has followed a sign-in link."""
        headers = self.admin(link, headers={}).headers
        return {"cookie": headers["set-cookie"].split(";")[0], "x-toolgate-proof": headers["location"].split("=")[1]}

    def metrics(self):
        return self.admin("/metrics", headers={}).body.decode()

    def metric(self, name, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        series = re.findall(rf"(?m)^{name}(\{{.*\}})? (\S+)$", self.metrics())
        values = [
            float(value)
            for own, value in series
            if all(re.search(f'[{{,]{key}="{text}"', own) for key, text in labels.items())
        ]
        return sum(values) if values else None

    def effects(self):
        return [verdict["effect"] for verdict in self.events("verdict")]

    def questions(self):
        return json.loads(self.output("approvals", "list", "--json"))

    def next_question(self, unless=None):
        """Its id, or None once the exchange `unless` has ended without one."""
        pattern = r"question (\w+) waits"
        if unless:
            unless.reading.add_done_callback(lambda _: self.log.add("\n"))
            with self.log.changed:
                self.log.changed.wait_for(
                    lambda: len(re.findall(pattern, self.log.text)) > self.questions_seen or unless.reading.done(),
                    PATIENCE,
                )
            if unless.reading.done():
                return None
        self.questions_seen += 1
        return self.log.wait_for(pattern, self.questions_seen)

    def answer(self, verb, *flags):
        return self.output("approvals", verb, self.next_question(), *flags)

    def check(self, *calls):
        """Each call is a shell command, or a line's fields."""
        lines = [
            {"tool": "Bash", "input": {"command": call}, "cwd": "/home/dev/app"} if isinstance(call, str) else call
            for call in calls
        ]
        output = self.output("check", "--json", input="".join(json.dumps(line) + "\n" for line in lines))
        return [json.loads(line) for line in output.splitlines()]
