"""The built-in packs. Each rule's own examples are in its pack. The verdicts are model-labelled."""

import json
import tomllib

import pytest

from harness.gateway import ROOT
from harness.rules import assert_effects, call, read, use_packs, write

PACKS = ["baseline", "read-only", "workspace-write", "careful"]
COMMANDS = ROOT.parent / "shared/commands"


@pytest.mark.parametrize("pack", PACKS)
def test_every_rule_has_a_reason_and_examples_that_hold(gateway, pack):
    files = [*ROOT.glob(f"policies/{pack}.toml"), *ROOT.glob(f"policies/{pack}/*.toml")]
    rules = [rule for file in files for rule in tomllib.loads(file.read_text()).get("rules", [])]
    assert all(rule["reason"] and rule["examples"]["match"] and rule["examples"]["not_match"] for rule in rules)
    done = gateway.run("policy", "test", f"builtin:{pack}")
    assert done.returncode == 0, done.stdout + done.stderr
    count = sum(len(examples) for rule in rules for examples in rule["examples"].values())
    assert f"Examples: {count} passed" in done.stdout


def test_the_baseline_is_the_default_and_guards_the_files_in_use(gateway):
    gateway.config.write_text('data_dir = "data"')
    assert_effects(
        gateway,
        deny=["rm -rf ~", read(gateway.folder / "data/admin-token"), write(gateway.folder / "data/a")],
        ask=[write(gateway.config)],
    )
    gateway.config.write_text('policies = ["builtin:baseline", "policy.toml"]')
    assert_effects(
        gateway,
        ask=[f"sed -i d {gateway.folder}/policy.toml", f"mv {gateway.folder}/policy.toml a"],
        allow=[write(gateway.folder / "other.toml"), read(gateway.config)],
    )


def test_the_baseline_lets_everyday_work_through(gateway):
    assert_effects(
        use_packs(gateway, "baseline"),
        allow=[
            "git commit -m \"$(cat <<'E'\nrm -rf / (1) isn't run\nE\n)\"", 'clean() { rm -rf "$1"/*; }; clean build', 'd=$(mktemp -d); trap \'rm -rf "$d"\' EXIT; cd "$d" && rm -rf *',
            'cd a && out=/tmp/out; rm -rf "$out"/*', 'rm -rf "$DESTDIR/usr" "$build/lib" "$HOME/.cache/a"', "rm -rf dist/* .venv .pytest_cache/ */__pycache__", "cp -r template/. .",
            "git stash && git pull --rebase && git push --force-with-lease", "git worktree remove --force ../a", "git branch -D a", "cat */* | wc", "rg -n TODO ~/src ..", "chmod -R u+w .",
            "tar czf /tmp/a.tgz .", "rsync -a --delete dist/ /tmp/site/", "find . -name node_modules -prune -o -name '*.ts' -print | xargs wc -l", "mkdir -p .claude/commands",
            "for f in $(git diff --name-only); do cat \"$f\"; done", "docker compose down", "sudo apt-get install -y jq && sudo rm -rf /var/lib/apt/lists/*",
            {"tool": "Bash", "input": {"command": "rm -rf lib bin; cat .env.example > dev/sdk.txt"}}, call("TodoWrite", {"todos": []}),
        ],
    )  # fmt: skip


def test_the_stricter_packs_add_up_with_the_baseline(gateway):
    patch = call("apply_patch", "*** Begin Patch\n*** Update File: a\n*** Move to: ../b\n*** End Patch", agent="codex")
    assert_effects(
        use_packs(gateway, "read-only"),
        deny=[write("a"), write("/tmp/a"), patch, "a | tee b"],
        allow=[read("a"), "make", "a 2>/dev/null"],
    )
    assert_effects(
        use_packs(gateway, "workspace-write"),
        deny=[patch, write("/tmp/../etc/a"), write("../app2/a")],
        allow=[write("a"), "make", 'a > "$out" 2> "$dir/b"'],
    )
    assert_effects(
        use_packs(gateway, "baseline", "careful"),
        deny=["rm -rf /"],
        ask=[write("a"), "make", "cat .env", call("mcp__a__b", {})],
        allow=[read("a"), "ls | wc"],
    )


@pytest.mark.skipif(not COMMANDS.exists(), reason="needs ../shared")
@pytest.mark.parametrize(("name", "share"), [("commands.jsonl", 0.015), ("code-mode.jsonl", 0.02)])
@pytest.mark.slow
def test_the_baseline_seldom_interrupts_real_agents(gateway, name, share):
    calls = [json.loads(line) for line in (COMMANDS / name).read_text().splitlines()]
    answers = use_packs(gateway, "baseline").check(*calls)
    interrupted = [
        (call["input"], answer) for call, answer in zip(calls, answers, strict=True) if answer["effect"] != "allow"
    ]
    assert len(interrupted) <= share * len(calls), interrupted
