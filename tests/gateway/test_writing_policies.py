"""`check`, `init`, `policy`, warnings, and Claude Code's settings."""

import json
import re
import tomllib

import jsonschema
import pytest

from harness.gateway import ROOT
from harness.rules import assert_effects, call, read, rules, write


def test_check_shows_the_actions_the_rule_and_a_way_out_that_works(gateway):
    gateway.configure('[[rules]]\nmatch = ["Bash(git push *)"]\neffect = "deny"\nreason = "not today"')
    shown = gateway.output("check", "cat a | sudo git push")
    assert shown.startswith("deny: not today (rule Bash(git push *))\n")
    assert re.findall(r"(?m)^  (\S+) +(execute|read) +(.*)", shown) == [
        ("allow", "execute", "cat a"), ("-", "read", f"{gateway.folder}/a"), ("allow", "execute", "sudo git push"), ("deny", "execute", "git push"),
    ]  # fmt: skip
    assert "policy.toml:2), by Bash(git push *)" in shown
    policy = (gateway.folder / "policy.toml").read_text()
    gateway.configure(policy, settings=shown[shown.index("  [[exceptions]]") :])
    assert [gateway.output("check", call).split()[0] for call in ["git push", "git push a"]] == ["allow", "deny:"]
    shown = gateway.output("check", "git push $remote")
    gateway.configure(policy, settings=shown[shown.index("  [overrides]") :])
    assert gateway.output("check", "git push $remote").startswith("allow\n")
    assert "is valid. Rules: 0." in gateway.output("check")


def test_check_takes_other_calls_and_shows_no_control_character(gateway):
    gateway.configure(rules(deny=["Read(.env)", "mcp__db"]))
    for arguments in [
        ["Read(.env)"],
        ["mcp__db__a"],
        ["--tool", "view", '{"path": ".env"}'],
        ["--agent", "codex", "--tool", "exec", "tools.mcp__db__a()"],
        ["--", "cat", "-n", ".env"],
    ]:
        assert gateway.output("check", *arguments).startswith("deny")
    assert "\x1b" not in gateway.output("check", "echo '\x1b[2J'")


def test_policy_test_points_at_each_example_that_fails(gateway):
    examples = (
        'examples.match = ["git push", "git pull"]\nexamples.not_match = ["sudo git push", { tool = "a", input = {} }]'
    )
    gateway.configure(rules(deny=["Bash(git push *)"]) + examples, settings='[overrides]\ndeny = "off"')
    for done in [gateway.run("policy", "test", "--as-written", *files) for files in [[], ["policy.toml"]]]:
        assert done.returncode == 1 and "2 passed, 2 failed" in done.stdout
        assert (
            "policy.toml:6:31" in done.stdout
            and "it would execute git pull" in done.stdout
            and "policy.toml:7:23" in done.stdout
        )


@pytest.mark.parametrize(
    ("patterns", "warning"),
    [
        ({"deny": ["Bash(curl * && sh *)"]}, "can never match a chain"),
        ({"deny": ["Bash(curl * | sh; ls)"]}, "can never match a chain"),
        ({"deny": ["Bash(echo * > a)"]}, "redirect"),
        ({"deny": ["Read(/etc/passwd)"]}, "did you mean `//etc/passwd`?"),
        ({"deny": ["Read(../a)"]}, "can never match"),
        ({"deny": ["Bahs"]}, "did you mean `Bash`?"),
        ({"deny": ["Bash(git push*-f*)"]}, "matches too much"),
        ({"allow": ["Bash(ls*)"]}, "did you mean `ls *`?"),
        ({"allow": ["Bash(* --help)"]}, "allows any program"),
        ({"allow": ["Bash(git push origin *)"], "deny": ["Bash(git push *)"]}, "never decides, since the rule deny"),
        ({"ask": ["Edit(/a/*.rs)"], "halt": ["Edit(/a/)"]}, "never decides"),
        ({"allow": ["mcp__a__b"], "ask": ["mcp__a"]}, "never decides"),
        (
            {
                "allow": ["Bash(git *)", "Edit(/a/**)", "mcp__a", "Read"],
                "deny": ["Bash(git push *)", "Bash(git)", "Edit(/a/*.rs)", "mcp__a__b", "Read(.env)", "Bash(mkfs*)"],
            },
            None,
        ),
    ],
)
def test_a_pattern_that_hardly_means_what_it_says_gets_a_warning(gateway, patterns, warning):
    done = gateway.configure(rules(**patterns)).run("check")
    assert done.returncode == 0
    assert (warning in done.stderr and "policy.toml:5:" in done.stderr) if warning else done.stderr == ""


def test_init_writes_files_that_work_and_overwrites_none(gateway):
    gateway.config = gateway.folder / "new/toolgate.toml"
    gateway.output("init")
    assert_effects(gateway, ask=["npm publish"], deny=["rm -rf /"])
    assert gateway.run("policy", "test").stderr == "" and "0 failed" in gateway.output("policy", "test")
    for name in ["toolgate", "policy"]:
        path = gateway.config.with_name(f"{name}.toml")
        schema = json.loads(path.with_name(path.read_text().split()[1]).read_text())
        # The settings in comments are right too.
        path.write_text(re.sub(r"(?m)^# (\[|[\w-]+ = )", r"\1", path.read_text()))
        jsonschema.validate(tomllib.loads(path.read_text()), schema)
    assert_effects(gateway, deny=[write("vendor/a")], allow=["git reset --hard"])
    again = gateway.run("init")
    assert again.returncode == 1 and "is there already" in again.stderr
    assert_effects(gateway, deny=[write("vendor/a")])


def test_the_schemas_take_what_toolgate_takes_and_no_misspelling(gateway):
    policy, config = (
        jsonschema.Draft7Validator(json.loads(gateway.output("policy", "schema", name)))
        for name in ["policy", "config"]
    )
    policy.validate(tomllib.loads((ROOT / "policies/careful.toml").read_text()))
    for ecosystem in (ROOT / "policies/baseline").iterdir():
        policy.validate({"rules": tomllib.loads(ecosystem.read_text()).get("rules", [])})
    config.validate(
        tomllib.loads(
            gateway.configure(settings='[approvals]\ntimeout = "1m"\n[loops]\nwindow = 20').config.read_text()
        )
    )
    assert not any(
        map(
            policy.is_valid,
            [{"rule": []}, {"rules": [{"match": ["a"], "effect": "block"}]}, {"hooks": [{"event": "PreToolUse"}]}],
        )
    )
    assert not any(map(config.is_valid, [{"mode": "off"}, {"upstreams": {"a": {"uri": "b"}}}]))


def use_settings(gateway, name, settings):
    path = gateway.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        settings if isinstance(settings, str) else "\ufeff" + json.dumps(settings, indent=2).replace("\n", "\r\n")
    )
    gateway.config.write_text(f'policies = ["{name}", "policy.toml"]')
    return gateway


def test_claude_codes_permissions_hold_for_every_agent(gateway):
    permissions = {
        "allow": ["Bash(npm test:*)", "Edit(src/**)", 'Bash(python3 -c "print\\(1\\)")', "Skill(a)", "Odd(a b)"],
        "ask": ["Bash(git push *)", "WebFetch(domain:example.com)"],
        "deny": ["Read(./.env)", "Read(secrets/**)", "Edit(/gen/**)", "Bash(run_in_background:true)", "mcp__db"],
        "defaultMode": "bypassPermissions",
    }
    use_settings(
        gateway.configure('default = "ask"'),
        "project/.claude/settings.json",
        {"model": "a", "permissions": permissions},
    )
    below = {"cwd": str(gateway.folder / "project/sub")}
    assert_effects(
        gateway,
        allow=[call("exec_command", {"cmd": "npm test"}, agent="codex"), write("src/a"), 'python3 -c "print(1)"', call("Skill", {"skill": "a"})],
        ask=["git push", write("lib/src/a"), write("gen/a", **below), call("Skill", {"skill": "b"})],
        deny=[
            call("read_file", {"file_path": ".env"}, agent="gemini-cli"), write(".env"), read("lib/secrets/a"), write("gen/a"), write("../gen/a", **below),
            call("Bash", {"command": "npm test", "run_in_background": True}), call("mcp_db_a", {}, agent="crush"),
        ],
    )  # fmt: skip
    assert "the rule is left out" in gateway.run("check").stderr


def test_a_slash_in_the_users_own_settings_starts_beside_them(gateway):
    use_settings(gateway, "home/.claude/settings.json", {"permissions": {"deny": ["Read(/a)"]}})
    assert_effects(gateway, deny=[read(gateway.folder / "home/.claude/a")], allow=[read("a")])


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{\n"permissions": {"deny": ["a",]}}', "2:30"),
        ('{"permissions": {"deny": ["Bash(a"]}}', "1:27"),
        ('{"permissions": {"deny": "a"}}', "1:26"),
    ],
)
def test_broken_settings_are_an_error_with_its_place(gateway, text, place):
    done = use_settings(gateway, "settings.json", text).run("check")
    assert done.returncode == 1 and f"settings.json:{place}" in done.stderr


def test_the_rules_in_the_guide_pass_their_examples(gateway):
    blocks = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/policies.md").read_text())
    gateway.configure("".join(block for block in reversed(blocks) if "[[rules]]" in block))
    assert re.match(r"Examples: [1-9]\d+ passed, 0 failed. Rules without examples: 0", gateway.output("policy", "test"))
