"""The kernel enforces the policy's plain denies, whatever program is run."""

import json
import os

import pytest

from harness.gateway import KEYS
from harness.rules import rules
from harness.workspace import git

COMMIT = "git add -A && git -c user.name=a -c user.email=a@example.com commit -m a"


def rule(name, match, effect="deny", **more):
    entries = {"id": name, "match": match, "effect": effect, **more}
    return "[[rules]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in entries.items())


def assert_scripts(gateway, work=(), fail=(), mode="workspace-write", before=(), program="sh", **options):
    """All in one sandbox. Returns the warnings."""
    script = "".join(f"({own}) > /dev/null 2>&1; echo $?\n" for own in [*fail, *work])
    done = gateway.run(*before, "run", "--sandbox", mode, "--", program, "-c", script, **options)
    assert done.returncode == 0, done.stderr
    codes = zip([*fail, *work], done.stdout.split(), strict=True)
    assert [own for own, code in codes if code == "0"] == list(work)
    return done.stderr


def make(gateway, *names):
    for name in names:
        gateway.write(name, "text")


def test_what_may_not_be_read_is_hidden_and_what_may_not_be_edited_is_read_only(gateway):
    make(gateway, ".env", "api/.env", ".envrc", "keys/a.pem", "keys/a.txt", "vault/a", "vendor/a", "src/vendor/a")
    make(
        gateway, "a.lock", "db/1.sql", "db/notes", "target/real", "both/a", gateway.home / "notes/a", gateway.home / "b"
    )
    (gateway.folder / "linked.pem").symlink_to("target/real")
    policy = rules(
        deny=["Read(.env)", "Read(*.pem)", "Read(~/notes)", "Edit(/vendor/)", "Write(*.lock)", "Edit(/db/*.sql)"]
    )
    gateway.start(policy=policy + rule("stop", ["Read(/vault/**)", "Edit(/both/)", "Read(/both/a)"], "halt"))
    hidden = [
        "cat .env",
        "cat api/.env",
        "cat keys/a.pem",
        "cat vault/a",
        "cat ~/notes/a",
        "cat target/real",
        "cat both/a",
    ]
    assert_scripts(
        gateway,
        fail=[
            *hidden, "cp .env copy", "ln .env hard", "mv .env moved", "mv api other", "touch vendor/a", "touch vendor/new", "rm vendor/a",
            "mv vendor other", "echo >> a.lock", "rm a.lock", "touch db/1.sql", "touch both/new",
        ],
        work=["cat .envrc keys/a.txt vendor/a a.lock ~/b", "touch src/vendor/a db/notes keys/new api/new new"],
    )  # fmt: skip
    assert_scripts(gateway, mode="read-only", fail=hidden, work=["cat .envrc vendor/a"])
    assert_scripts(gateway, mode="full-access", work=hidden)


def test_an_exception_opens_only_what_no_other_rule_closes(gateway):
    make(gateway, ".env.local", ".env.example", "vault/key", "vault/README", "vault/open/a", "vault/open/.env.local")
    make(gateway, "vendor/a", "vendor/ours/a", "vendor/ours/a.lock")
    gateway.start(
        policy=rule("env", ["Read(.env*)"], **{"except": ["Read(*.example)"]})
        + rule("vault", ["Read(/vault/)"], **{"except": ["Read(/vault/README)", "Read(/vault/open/**)"]})
        + rule("vendor", ["Edit(/vendor/)"], **{"except": ["Edit(/vendor/ours/)"]})
        + rule("locks", ["Edit(*.lock)"])
    )
    assert_scripts(
        gateway,
        fail=["cat .env.local", "cat vault/key", "cat vault/open/.env.local", "touch vendor/a", "touch vendor/new", "touch vendor/ours/a.lock"],
        work=["cat .env.example vault/README vault/open/a", "touch vendor/ours/a vendor/ours/new vault/open/new"],
    )  # fmt: skip


def test_only_a_rule_that_always_denies_is_enforced(gateway):
    names = ["asked", "conditional", "by-tool", "off", "observed", "eased", "others"]
    make(gateway, *names, "raised", "denied")
    policy = rule("asked", ["Read(/asked)"], "ask") + rule("conditional", ["Read(/conditional)"], when="true")
    policy += rule("by-tool", ["Read(/by-tool)"], **{"except": ["Grep"]}) + rule("raised", ["Read(/raised)"], "ask")
    policy += "".join(rule(name, [f"Read(/{name})"]) for name in ["off", "observed", "eased", "denied"])
    overrides = '[overrides]\noff = "off"\nobserved = "observe"\neased = "ask"\nraised = "deny"'
    gateway.write("others.toml", rule("others", ["Read(/others)"]))
    scoped = [{"file": "others.toml", "principals": ["ann"]}]
    gateway.start(policy=policy, settings=f'mode = "yolo"\n{overrides}', policies=scoped)
    assert_scripts(gateway, fail=["cat raised", "cat denied"], work=[f"cat {name}" for name in names])
    gateway.configure(policy, settings='mode = "observe"')
    assert_scripts(gateway, work=["cat denied"])


def test_a_named_path_that_is_absent_cannot_be_made(gateway):
    git(gateway, "init")
    gateway.start(
        policy=rules(deny=["Edit(/vendor/)", "Edit(/gen/**)", "Edit(/LICENSE)", "Edit(.env)", "Edit(yarn.lock)"])
    )
    gateway.write(".gitignore", "data\n")
    before = sorted(os.listdir(gateway.folder))
    fail = [
        "mkdir -p vendor && touch vendor/a",
        "mkdir -p gen && touch gen/a",
        "echo > LICENSE",
        "rm LICENSE",
        "echo > .env",
    ]
    listed = "test \"$(git ls-files | xargs)\" = '.gitignore policy.toml toolgate.toml'"
    assert_scripts(gateway, fail=fail, work=[COMMIT, listed, "! test -e yarn.lock"])
    assert sorted(os.listdir(gateway.folder)) == before


def test_a_deny_holds_from_the_repository_and_its_worktrees(gateway):
    git(gateway, "init"), git(gateway, "commit", "--allow-empty", "-m", "a")
    git(gateway, "worktree", "add", "../tree"), git(gateway, "worktree", "add", "api/inner")
    make(gateway, "secret", "api/secret", "../tree/secret", "web/secret", "api/inner/vendor/a", "api/src/vendor/a")
    gateway.start(policy=rules(deny=["Read(/secret)", "Edit(/vendor/)"]))
    assert_scripts(
        gateway,
        fail=["cat ../secret", "cat secret", "cat ../../tree/secret", "touch inner/vendor/a"],
        work=["cat ../web/secret", "touch src/vendor/a inner/a"],
        cwd=gateway.folder / "api",
    )


def test_a_rule_for_the_whole_machine_leaves_what_the_agent_needs(gateway):
    make(gateway, "a", *(gateway.home / name for name in ["notes", ".npmrc", ".claude/.credentials.json", "cache/a"]))
    agent = gateway.write(gateway.folder.parent / "claude", '#!/bin/sh\nshift $(($# - 2)); exec sh "$@"')
    policy = rule("reads", ["Read(//**)"], **{"except": ["Read(/**)", "Read(~/cache/)"]})
    policy += rule("writes", ["Edit(//**)", "Edit(~/.claude/)"], **{"except": ["Edit(/**)"]})
    gateway.start(policy=policy, settings='[sandbox]\nwritable = ["~/cache"]\nreadable = ["~/.npmrc"]')
    work = ["cat a ~/.npmrc ~/.claude/.credentials.json", "touch a ~/.claude/history ~/cache/b /tmp/a"]
    warnings = assert_scripts(gateway, program=agent, fail=["cat ~/notes"], work=work)
    assert "enforces the rule reads only in the home folder" in warnings


def test_a_gateway_elsewhere_says_which_denies_hold_for_the_key(gateway):
    make(gateway, "for-all", "for-ann", "own")
    gateway.write("ann.toml", rule("ann", ["Read(/for-ann)"]))
    scoped = [{"file": "ann.toml", "principals": ["ann"]}]
    gateway.start(policy=rules(deny=["Read(/for-all)"]), settings=KEYS, policies=scoped)
    ann, bob = ({"TOOLGATE_KEY": gateway.key(name)} for name in ["ann", "bob"])
    assert_scripts(gateway, fail=["cat for-all", "cat for-ann"], work=["cat own"], env=ann)
    gateway.config = gateway.write("own.toml", 'data_dir = "data"')
    remote = ["--gateway", f"http://127.0.0.1:{gateway.port}"]
    assert_scripts(gateway, fail=["cat for-all"], work=["cat for-ann"], before=remote, env=bob)


@pytest.mark.parametrize("gateway", ["root"], indirect=True)
def test_a_rule_that_names_too_many_files_is_refused(gateway):
    make(gateway, *(f"gen/{number}.out" for number in range(1501)))
    done = gateway.start(policy=rule("outputs", ["Edit(*.out)"])).inside("workspace-write", "touch ran")
    assert done.returncode == 1 and "the rule outputs names 1501 files" in done.stderr
    assert not (gateway.folder / "ran").exists()
