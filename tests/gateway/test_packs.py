"""The built-in packs. Each rule's own examples are in its pack. The verdicts are model-labelled."""

import tomllib

import pytest

from harness.gateway import ROOT
from harness.rules import assert_effects, call, read, use_packs, write

PACKS = ["baseline", "read-only", "workspace-write", "careful", "lockdown"]


@pytest.mark.parametrize("pack", PACKS)
def test_every_rule_has_a_reason_and_examples_that_hold(gateway, pack):
    files = [*ROOT.glob(f"policies/{pack}.toml"), *ROOT.glob(f"policies/{pack}/*.toml")]
    files += [ROOT / "policies/secrets.toml"] if pack == "baseline" else []
    rules = [rule for file in files for rule in tomllib.loads(file.read_text()).get("rules", [])]
    assert all(rule["reason"] and rule["examples"]["match"] and rule["examples"]["not_match"] for rule in rules)
    # Outside `policy test`, a rule is read only as far as its examples.
    assert all(list(rule)[-1] == "examples" for rule in rules)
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


def test_careful_asks_only_about_what_changes_something_or_runs_code(gateway):
    assert_effects(
        use_packs(gateway, "careful"),
        allow=[
            "cd src && sed -n '1,80p' a.rs | nl -ba", "git log --format=%H -3 | awk '{print substr($1, 1, 7)}'", "for f in a b; do sed -n 1p $f; done", "bash -lc 'git status --short'",
            "find . -name '*.go' -exec grep -l main {} +", "test -d .git && git rev-parse --git-dir", "node --version; go version", "gh pr checks 12 2>&1 | tail -5",
            call("TaskUpdate", {"taskId": "1", "status": "completed"}), call("Task", {"subagent_type": "Explore", "prompt": "a"}), call("ToolSearch", {"query": "a"}),
            call("update_plan", {"plan": []}, agent="codex"), call("write_todos", {"todos": []}, agent="gemini-cli"), call("todowrite", {"todos": []}, agent="opencode"),
        ],
        ask=[
            "sed -n p a -i", "sed -n --expression='w b' a", "sed -n '1{w b\n}' a", "sed -n 's/a/make/ep' a", "sed -n 1p $(cat list)", "awk 'BEGIN { system (\"make\") }'", "awk -e 'BEGIN {print > \"a\"}'",
            "find . -exec sed -i d {} +", "ls | xargs rm", "git log | tee a", "GIT_PAGER=make git log", "git config core.fsmonitor make", "git worktree add a", "gh api a -XPOST",
            "npm test", "cargo check", "python3 -c 1", "export PATH=.; ls", call("WebFetch", {"url": "https://example.com"}), call("Workflow", {"script": ""}),
        ],
    )  # fmt: skip
