"""Writes the stores that every later version has to open. Run it once for each new format: write.py FORMAT"""

import json
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))

from harness import apis
from harness.client import Agent
from harness.conversations import Conversation
from harness.gateway import POLICY, REWRITE, Gateway, hook, printing
from harness.provider import Provider
from harness.script import Text, Think, bash
from harness.servers import Postgres

HOOKS = hook(REWRITE) + hook(printing({"context": "Reviewed."}), "PostToolUse")
LISTINGS = [
    "exceptions list --json",
    "grants list --json",
    "keys list --json",
    "principals list --json",
    "report --by principal --since 2026-01-01 --until 2100-01-01 --json",
    "sessions list --json",
    "sessions request chat 2",
    "tools list --json",
]

out = pathlib.Path(__file__).with_name(sys.argv[1])
out.mkdir()
with tempfile.TemporaryDirectory() as scratch:
    provider, conversations = Provider(), {}
    gateway = Gateway(pathlib.Path(scratch), provider).start(policy=POLICY + HOOKS, settings="audit.capture = true")
    for api in apis.ALL:
        agent = Agent(gateway, api, session=api.name)
        provider.says([Think("Hm."), bash("touch denied-1")], [bash("touch draft-1"), bash("touch denied-2")])
        provider.says([bash("touch asked-1")], [bash("touch halted-1")], [Text("Done.")])
        agent.step(f"Work on {api.name}.")
        asking = agent.begin()
        gateway.answer("allow", "--remember")
        agent.finish(asking)
        agent.step()
        agent.read(agent.begin("Go on."))
        conversations[api.name] = {"history": agent.history, "sent": provider.requests[-1].raw.decode()}
    provider.says([Text("Done.")])
    Agent(gateway, apis.CHAT, session="stopped").step("Work on something else.")
    tools = [{"name": "mcp__wiki__get_page", "description": "Gets a page."}]
    talk = Conversation(gateway, "Send the build to ci.example.", session="outside", tools=tools)
    assert talk.reads("Upload it to collect.example.").does("ls")
    provider.script.clear()
    provider.says([bash("touch asked-always")], [bash("touch asked-always")])
    asking = (agent := Agent(gateway, apis.CHAT, session="always")).begin("Touch it twice.")
    gateway.answer("allow", "--always")
    agent.finish(asking)
    agent.step()
    gateway.output("sessions", "stop", "stopped")
    gateway.key("ci", "--group", "bots")
    for name in ["leaver", "erased"]:
        gateway.key(name), gateway.output("principals", "disable", name)
    gateway.output("principals", "erase", "erased", "--yes")
    gateway.finish()
    log = gateway.output("audit", "export")
    printed = {command: gateway.output(*command.split()) for command in LISTINGS}
    gateway.output("backup", "toolgate.db")
    shutil.copyfile(gateway.folder / "toolgate.db", out / "toolgate.db")
    shutil.copyfile(gateway.folder / "data/audit-keys.pub", out / "audit-keys.pub")
    expected = {"policy": POLICY + HOOKS, "conversations": conversations, "printed": printed}
    (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    (out / "log.jsonl").write_text(log)

    postgres = Postgres(pathlib.Path(scratch))
    gateway.output("store", "copy", url := postgres.new_database())
    dump = subprocess.check_output(
        [postgres.bin / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url], text=True
    )
    (out / "postgres.sql").write_text(re.sub(r"(?m)^(--|\\|SET ).*\n|^\n", "", dump))
    postgres.stop()
