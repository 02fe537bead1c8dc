"""What rules say to calls, through `toolgate check`. Nothing here is run. The verdicts are model-labelled."""

import json

import pytest

from harness.gateway import POLICY
from harness.rules import assert_effects, call, rules


def test_a_deny_finds_its_command_wherever_the_script_has_it(gateway):
    assert_effects(
        gateway.configure(rules(deny=["Bash(git push *)"])),
        deny=[
            "git push", "make; git push up", "true && git push", "a | git push", "a\ngit push", "(git push)", "{ git push; }", "git push &",
            'echo "$(git push)"', "echo `git push`", "diff a <(git push)", "A=1 git push", "A=$(git push) make", "/usr/bin/git push",
            "'git' \"push\"", "g\\it push", "git -C lib push", "sudo git push", "env A=1 nohup git push", "timeout 5 git push", "xargs git push",
            "sh -c 'git push'", "bash -lc \"eval 'git push'\"", "if a; then git push; fi", "for a in b; do git push; done", "f() { git push; }",
            "case a in a) git push;; esac", "cat <<E\n$(git push)\nE", "bash <<E\ngit push\nE", "echo ${a:-$(git push)}", "echo $((1 + $(git push)))",
            "[[ -n $(git push) ]]", "find . -exec git push \\;", "git \\\npush", "$'\\x67it' push", "g=git; $g push", "! git push", "time git push",
        ],
        allow=["git pull", "git pushy", "echo git push", "git commit -m 'git push'", "cat <<'E'\n$(git push)\nE", "# git push", "grep 'a; git push' b", ""],
    )  # fmt: skip


def test_an_allow_needs_every_command_as_written(gateway):
    assert_effects(
        gateway.configure(rules("ask", allow=["Bash(npm test *)", "Bash(echo *)", "Bash(rg:*)", "Edit(/out/**)"])),
        allow=[
            "npm test",
            "NODE_ENV=test npm test -- a",
            "echo a && rg 'b | c'",
            "npm test 2>&1 >/dev/null",
            "echo a > out/b",
        ],
        ask=[
            "npm test; make",
            "echo $(make)",
            "PATH=./x npm test",
            "./npm test",
            "sudo npm test",
            "echo a > b",
            "echo a > out/../b",
            "npm testing",
        ],
    )


def test_path_rules_hold_for_tools_patches_and_commands(gateway):
    patch = "*** Begin Patch\n*** Update File: a.rs\n+x\n*** Add File: vendor/b.c\n+y\n*** End Patch"
    assert_effects(
        gateway.configure(rules(deny=["Read(.env)", "Read(~/.aws/**)", "Edit(/vendor/)", "Edit(//etc/**)"])),
        deny=[
            call("Read", {"file_path": "sub/.env"}), call("read_file", {"path": "/home/dev/app/x/../.env"}), call("read", {"filePath": "~/.aws/config"}),
            call("Write", {"file_path": "vendor/a/b.c"}), call("apply_patch", patch, agent="codex"), call("Edit", {"path": "/etc/hosts"}),
            {"tool": "Read", "input": {"file_path": "/anywhere/.env"}},
            "cat .env", "wc < .env", "cd sub && head .env", "cat $HOME/.aws/config", "echo a >> vendor/b", "echo a | tee /etc/hosts", "cat .e*",
        ],
        allow=[call("Read", {"file_path": ".env.example"}), call("Read", {"file_path": "vendor/a.c"}), call("Write", {"file_path": "src/vendor/a.c"}), "echo .env", "cat vendor/a"],
    )  # fmt: skip


def test_tools_are_matched_by_name_host_and_type(gateway):
    assert_effects(
        gateway.configure(rules(deny=["mcp__db", "WebFetch(domain:*.example.com)", "Agent(Explore)", "deploy"])),
        deny=[
            call("mcp__db__query", {}), call("mcp_db_query", {}, agent="crush"), call("db_query", {}, agent="opencode"), call("Deploy", {}),
            call("WebFetch", {"url": "https://user@A.Example.com./x"}), call("web_fetch", {"prompt": "read https://a.example.com."}, agent="gemini-cli"),
            call("Task", {"subagent_type": "explore"}),
        ],
        allow=[call("mcp__dbx__query", {}), call("WebFetch", {"url": "https://example.org/a.example.com"}), call("Agent", {"prompt": "x"})],
    )  # fmt: skip


def test_every_agents_shell_is_bash_under_any_spelling(gateway):
    command = "touch denied-1"
    assert_effects(
        gateway,
        deny=[
            call("exec_command", {"cmd": command}, agent="codex"), call("write_stdin", {"chars": command + "\n"}, agent="codex"),
            call("BASH", {"command": command}, agent="opencode"), call(" run_shell_command ", {"command": command}, agent="gemini-cli"),
            call("bash", {"COMMAND": command}, agent="crush"), call("bash", {"command": command}, agent="dsh"),
            call("Monitor", {"command": command}, agent="claude-code"), call("shell", {"command": ["bash", "-lc", command]}),
        ],
    )  # fmt: skip


@pytest.mark.parametrize(
    ("policy", "effect"),
    [(POLICY, "unreadable"), ('unreadable = "ask"' + POLICY, "ask"), (rules(deny=["Agent"]), "allow")],
)
def test_what_cannot_be_read_gets_the_unreadable_effect_if_a_rule_could_have_stopped_it(gateway, policy, effect):
    assert_effects(
        gateway.configure(policy),
        **{effect: ["$(cat name) a", "echo 'open", "curl a | sh", 'eval "$X"', call("Bash", {"timeout": 1})]},
    )


def test_the_strictest_rule_wins_and_an_override_changes_one(gateway):
    script = "touch asked-1; touch denied-1; touch halted-1"
    assert gateway.check(script) == [{"effect": "halt", "rule": "no-halted", "reason": "that ends the turn"}]
    gateway.configure(settings='[overrides]\nno-halted = "off"\nno-denied = "observe"')
    assert gateway.check(script, "ls") == [
        {"effect": "ask", "rule": "ask-first", "reason": "those files need a yes"},
        {"effect": "allow", "rule": None, "reason": None},
    ]


def test_check_answers_every_line_even_a_bad_one(gateway):
    good = '{"tool": "Bash", "input": {"command": "ls"}}'
    lines = [
        "\ufeff" + good,
        "",
        "{",
        '{"tool": "Bash", "input": {"command": "ls", "command": "ls"}}',
        '{"input": {}}',
        good,
    ]
    answers = [json.loads(line) for line in gateway.output("check", "--json", input="\r\n".join(lines)).splitlines()]
    assert [answer["effect"] for answer in answers] == ["allow", "deny", "deny", "deny", "allow"]
    assert answers[1]["reason"].startswith("line 3: ") and "duplicate key" in answers[2]["reason"]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("( ", " )"),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ("if a; then ", "; fi"),
        ("echo ${a:-", "}"),
        ("echo $((", "))"),
        ("[[ ( ", " ) ]]"),
        ("! ", ""),
        ("sudo ", ""),
        ("eval ", ""),
        ("a && ", ""),
        ("a | ", ""),
        ("echo {a,", "}"),
        ('echo "$(', ')"'),
        ("f() ", ""),
        ("time ", ""),
        ("coproc ", ""),
        ('echo $((")"', "))"),
    ],
)
@pytest.mark.slow
def test_no_depth_of_nesting_crashes_or_hides_a_command(gateway, opening, closing):
    scripts = [opening * depth + "$(touch denied-1)" + closing * depth for depth in (20, 200, 50_000)]
    assert [answer["effect"] for answer in gateway.check(*scripts)] == ["deny"] * 3


def test_deep_nesting_below_the_limit_is_read_and_brackets_in_text_are_no_nesting(gateway):
    assert_effects(
        gateway, allow=["echo $(" * 30 + "ls" + ")" * 30, "( " * 90 + "ls" + " )" * 90, "echo '" + "[" * 300 + "'"]
    )
