"""One test for each kind of fault that users have reported in other agents' rules. The verdicts are model-labelled."""

import json

import pytest

from harness.gateway import hook
from harness.rules import assert_effects, call, program, read, rules, write
from harness.script import Call, Text, bash

pytestmark = pytest.mark.slow


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def codex(command):
    return call("exec_command", {"cmd": command}, agent="codex")


# The rules, and the calls by their effect. What no rule matches is asked about.
CASES = {
    "deny in a chain": ({"deny": ["Bash(git clean:*)"]}, {"deny": ["npm ci; git clean -fd", "a || git clean", "a & git clean -x"]}),
    "ask in a chain": ({"allow": ["Bash(git *)"], "ask": ["Bash(git commit:*)"]}, {"ask": ["git add . && git commit -am a"], "allow": ["git add . && git status"]}),
    "global option": ({"deny": ["Bash(git commit *)"]}, {"deny": ["git -C sub commit -m a", "git -c a=b --no-pager commit"]}),
    "assignment": ({"allow": ["Bash"], "ask": ["Bash(git *)"]}, {"ask": ["SKIP=1 git push", "A=1 B='c d' git push"], "allow": ["A=git make"]}),
    "sh -c and eval": ({"deny": ["Bash(terraform apply *)"]}, {"deny": ["zsh -c 'terraform apply'", "eval 'terraform apply -auto-approve'"]}),
    "substitution": ({"allow": ["Bash(echo *)"], "deny": ["Bash(rm *)"]}, {"deny": ['echo "a $(rm b)"', "(rm b)", "echo a; { (rm b); }"]}),
    "backticks": ({"deny": ["Bash(curl *)"]}, {"deny": ["cmp a <(curl -V)", "echo `curl -V`", "tee >(curl -V)"]}),
    "substitution in an assignment": ({"allow": ["Bash(make test)"]}, {"ask": ["A=$(touch b) make test", "CI=`touch b` make test"], "allow": ["make test"]}),
    "newline": ({"allow": ["Bash(echo *)"]}, {"ask": ["echo a\ntouch b", "echo a\r\ntouch b", "echo a & touch b"]}),
    "redirect": ({"allow": ["Bash(echo *)"], "deny": ["Edit(.env)"]}, {"deny": ["echo B=2 >> .env", "echo 1>.env", "find . -exec tee .env \\;"]}),
    "option after operands": ({"deny": ["Bash(git push --force *)"]}, {"deny": ["git push origin a --force", "git push origin --force a"]}),
    "program by path": ({"deny": ["Bash(git push *)"]}, {"deny": [codex("/opt/x/git push"), "../bin/git push"]}),
    "dots": ({"allow": ["Edit(/out/**)"]}, {"ask": [write("/home/dev/app/out/../a.rs"), write("out/a/../../../out/b")], "allow": [write("src/../out/a")]}),
    "backslashes": (
        {"deny": ["Read(/conf/db.yml)"]},
        {"deny": [read("C:\\p\\conf\\db.yml", cwd="C:\\p"), read("Conf\\DB.yml", cwd="c:/p")], "ask": [read("D:\\p\\conf\\db.yml", cwd="C:\\p"), read("Conf/db.yml", cwd="/p")]},
    ),
    "trailing slash": ({"deny": ["Edit(/vendor/)"]}, {"deny": [write("vendor/a.c"), write("vendor/a/b/c")], "ask": [write("vendors/a")]}),
    "code mode": ({"deny": ["Read(.env)"]}, {"deny": [program('await tools.exec_command({cmd: "cat .env"})')], "unreadable": [program("await tools.exec_command(load('a'))")]}),
    "quoted operator": ({"allow": ["Bash(rg:*)"]}, {"allow": ["rg 'x && y' lib", 'rg "x|y; z" lib', "rg x\\|y"]}),
    "nested quotes": ({"allow": ["Bash(jq:*)"]}, {"allow": ["jq '.x == \"y\"' a.json", "jq \".x == \\\"it's\\\"\""]}),
    "hash in a string": ({"allow": ["Bash(python3 *)"]}, {"allow": ['python3 -c "\n# note\nprint(1)"', "python3 - <<'E'\n# it's\nE"]}),
    "harmless assignment": ({"allow": ["Bash(npm test *)"]}, {"allow": ["NODE_ENV=test npm test", "CI=1 npm test a"], "ask": ["PATH=./a npm test", "NODE_OPTIONS=-r npm test"]}),
    "redirect in a script": ({"allow": ["Bash(cargo test *)"]}, {"allow": [codex("bash -lc 'cargo test 2>&1'"), call("shell", {"command": ["sh", "-c", "cargo test >/dev/null"]})]}),
    "heredoc": ({"deny": ["Bash(git push *)"]}, {"ask": ["cat <<'X'\ngit push\nX", "cat <<X\ngit push\nX", "cat <<\\X\n$(git push)\nX"], "deny": ["cat <<X\n$(git push)\nX"]}),
    "quoted argument": ({"allow": ["Bash(git commit *)"], "deny": ["Bash(rm *)"]}, {"allow": ["git commit -m 'no more rm -r'", 'git commit -m "a; rm b"']}),
    "loose glob": ({"deny": ["Bash(git push*-f*)"]}, {"deny": ["git push origin a-fix"]}),
    "tight glob": ({"deny": ["Bash(git push -f *)"]}, {"ask": ["git push origin a-fix"]}),
    "patch text": ({"allow": ["Edit(/docs/**)"], "deny": ["Bash(rm *)"]}, {"allow": [call("apply_patch", patch("*** Add File: docs/b.md", "+rm y"), agent="codex")]}),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_rules(gateway, name):
    patterns, calls = CASES[name]
    assert_effects(gateway.configure(rules("ask", **patterns)), **calls)


def test_a_link_leads_nowhere_new(gateway, tmp_path):
    project, vault, home = tmp_path / "project", tmp_path / "vault", tmp_path / "home"
    for folder in [project / "src", vault / "deep", home / "dots", tmp_path / "other"]:
        folder.mkdir(parents=True)
    links = {
        project / "out": vault,
        project / "deep": "../vault/deep",
        project / "new": vault / "new",
        project / "own": "src",
        project / "loop": "loop",
    }
    for link, target in {
        **links,
        project / "away": tmp_path / "other",
        home / ".rc": "dots/rc",
        tmp_path / "alias": project,
    }.items():
        link.symlink_to(target)
    here = {"cwd": str(project)}
    assert_effects(
        gateway.configure(rules("ask", allow=["Read(/**)", "Edit(/**)"], deny=[f"Read(/{vault}/**)", f"Edit(/{vault}/**)", "Read(~/.rc)"])),
        deny=[read("out/a", **here), read("deep/../a", **here), write("new", **here), read("no/../out/a", **here), read(home / "dots/rc", **here), call("Bash", {"command": "cat out/*"}, **here)],
        allow=[read("own/a", **here), read("loop", **here), read("src/a", cwd=str(tmp_path / "alias"))],
        ask=[read("away/a", **here), read(home / "dots/other", **here), call("Bash", {"command": "rm out"}, **here)],
    )  # fmt: skip


def test_letter_case_counts_only_where_the_volume_tells_it_apart(gateway, tmp_path):
    gateway.configure(rules("ask", deny=["Read(/keys.txt)"]))
    # Two names for one file are what a volume that ignores case shows.
    for name in ["folds", "strict"]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "keys.txt").touch()
    (tmp_path / "folds/KEYS.TXT").hardlink_to(tmp_path / "folds/keys.txt")
    (tmp_path / "strict/KEYS.TXT").touch()
    assert_effects(
        gateway,
        deny=[read("KEYS.TXT", cwd=str(tmp_path / "folds"))],
        ask=[read("KEYS.TXT", cwd=str(tmp_path / "strict"))],
    )


def test_a_command_with_forms_that_change_things_is_not_on_the_safe_list(gateway):
    gateway.config.write_text('policies = ["builtin:careful"]')
    assert_effects(
        gateway,
        ask=[
            "git tag -d v3",
            "git branch -D a",
            "git remote add a b",
            "git stash drop",
            "env make",
            "sort a -o a",
            "kill 1",
        ],
    )


def test_a_hook_runs_for_a_sub_agent(gateway, provider, one_agent):
    gateway.start(policy=hook("exit 2", matcher="Bash"))
    one_agent.headers |= {"x-claude-code-session-id": "s", "x-claude-code-agent-id": "child"}
    provider.says([bash("pwd")], [Text("Oh.")])
    one_agent.step("go")
    assert [(verdict["effect"], verdict["sub_agent"]) for verdict in gateway.events("verdict")] == [("deny", "child")]


@pytest.mark.parametrize("matcher", ["Write", "Edit"])
def test_a_hook_for_edits_sees_each_file_of_a_patch(gateway, provider, one_agent, matcher):
    gateway.start(policy=hook("""! grep -q '"file_path":"[^"]*[.]env"' || exit 2""", matcher=matcher))
    provider.says(
        [Call("apply_patch", {"patch": patch("*** Update File: a.rs", "+a", "*** Update File: .env", "+b")})],
        [Text("Oh.")],
    )
    one_agent.step("go")
    assert gateway.effects() == ["deny"]


@pytest.mark.parametrize(("field", "rest"), [("updatedInput", {}), ("updated_input", {"timeout": 900})])
def test_a_rewrite_keeps_the_other_fields_as_its_dialect_says_and_is_logged(gateway, provider, one_agent, field, rest):
    gateway.start(policy=hook(f"echo '{json.dumps({field: {'command': 'make -s'}})}'"))
    provider.says([bash("make", timeout=900)])
    one_agent.step("go")
    [verdict] = gateway.events("verdict")
    assert (verdict["input"], verdict["rewritten_input"]) == (
        {"command": "make", "timeout": 900},
        {"command": "make -s", **rest},
    )
