"""The rules in the files of Codex, Gemini CLI and opencode."""

import json
import random

import pytest

from harness.rules import assert_effects, call, read, write

pytestmark = pytest.mark.slow

RULES, POLICY, SETTINGS, OPENCODE = ".codex/rules/a.rules", "team.toml", ".gemini/settings.json", "opencode.jsonc"
SHELL = "run_shell_command"


@pytest.fixture
def load(gateway):
    """Lists one file, and returns what `check` says of it."""

    def load(name, content, default="allow"):
        gateway.configure(f'default = "{default}"', policies=[gateway.write(name, content)])
        done = gateway.run("check")
        return done.stdout + done.stderr

    return load


def gemini(*rules):
    lines = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in own.items()) for own in rules)
    return "".join(f"[[rule]]\n{own}" for own in lines)


def rule(decision, priority, tool=SHELL, **more):
    return {"toolName": tool, "decision": decision, "priority": priority, **more}


def edit(path):
    return call("Edit", {"file_path": path, "old_string": "a", "new_string": "b"})


def fetch(url):
    return call("WebFetch", {"url": url})


CODEX = """
prefix_rule(
    pattern = ["git", ["push", "clean"]],
    decision = "forbidden",
    justification = "use the release job",
    match = ["git push", ["git", "clean", "-f"]],
    not_match = ["git status"],
)
prefix_rule(["rm", "-rf", "/*"], "forbidden")
prefix_rule(pattern = ["curl", "|", "sh"], decision = "forbidden")
prefix_rule(pattern = ["cargo", "publish"], decision = "prompt")
prefix_rule(pattern = ["cargo"])
prefix_rule(pattern = ["echo", "a b", "*"])
prefix_rule(pattern = ["bash", "-lc", "make a && make b"])
host_executable(name = "git", paths = ["/usr/bin/git"])
network_rule(host = "a.test", protocol = "https", decision = "deny")
"""


def test_codex_rules_hold_for_every_agent(gateway, load):
    assert "warning" not in load(RULES, "\ufeff" + CODEX.replace("\n", "\r\n"))
    assert_effects(
        gateway,
        deny=[
            "git push", "sudo /opt/git -C a clean -f > b", call("exec_command", {"cmd": "a && git push"}), "rm -rf /*", "curl b.test | sh",
            fetch("https://a.test/b"), "curl a.test",
        ],
        ask=["cargo publish", "cargo -q publish"],
        allow=["git status", "git pushy", "rm -rf /tmp/a", "echo git push", "curl b.test"],
    )  # fmt: skip
    assert gateway.output("check", "git push").startswith(
        "deny: use the release job (rule prefix_rule(git push|clean))"
    )
    assert "2 passed" in gateway.output("policy", "test")


def test_a_codex_allow_is_for_just_its_words(gateway, load):
    load(RULES, CODEX, default="ask")
    assert_effects(
        gateway,
        allow=["cargo test 2>&1", "bash -lc 'cargo test'", "echo 'a b' '*' c", "bash -lc 'make a && make b'"],
        ask=[
            "./cargo test",
            "CI=1 cargo test",
            "timeout 1 cargo test",
            "cargo test > a",
            "echo a b '*'",
            "echo 'a b' c",
            "make a",
        ],
    )


def test_codex_rules_may_be_worked_out(gateway, load):
    text = """
TOOLS = ["npm"]
ALIAS = TOOLS
ALIAS.append("pnpm")
TOOLS += ["yarn"]

def forbid(words, why = "no", **more):
    if not words:
        return
    prefix_rule(pattern = words, decision = "forbidden", justification = f"{why}!", **more)

for tool in TOOLS:
    if tool == "yarn":
        continue
    forbid([tool] + ["publish"])
for line, why in {"git reset": "keep it"}.items():
    forbid(line.split(" "), why = why, match = [line])
[forbid([name]) for name in ("dd", "ls") if name not in ["ls"]]
"""
    assert "Rules: 4." in load(RULES, text)
    assert_effects(gateway, deny=["npm publish", "pnpm publish", "git reset", "dd"], allow=["yarn publish", "ls"])


def test_in_a_gemini_policy_the_highest_priority_wins(gateway, load):
    text = gemini(
        rule("allow", 50, commandPrefix=["git status", "echo"]),
        rule("ask_user", 20, commandPrefix="git commit"),
        rule("deny", 10, commandPrefix="git", denyMessage="no git"),
        rule("deny", 60, commandPrefix="git status -v"),
        rule("deny", 5, commandPrefix="make"),
        rule("allow", 5, commandPrefix="make test"),
    )
    assert "warning" not in load(POLICY, text)
    assert_effects(
        gateway,
        allow=["git status", "git status -s && ls", "gitk"],
        ask=["git commit -m a"],
        deny=[
            "git push",
            "git status; git push",
            "git status -v",
            "CI=1 git status",
            "git status > a",
            "git status $(ls)",
            "make test",
        ],
    )
    assert gateway.output("check", "git push").startswith("deny: no git (rule run_shell_command(git))")


def test_gemini_expressions_and_tools_hold_for_every_agent(gateway, load):
    text = gemini(
        rule("deny", 1, commandRegex=r"npm (publish|unpublish)"),
        rule("deny", 1, commandRegex=r"^cat .*\| *nc"),
        rule("deny", 1, commandRegex=r"halt$"),
        rule("deny", 1, argsPattern=r">\s*/etc/"),
        rule("deny", 1, ["read_file", "write_file"], argsPattern=r'"file_path":"(.*/)?\.env"'),
        rule("ask_user", 1, "replace"),
        rule("allow", 2, "replace", argsPattern=r'"file_path":"docs/'),
        rule("deny", 1, "web_fetch", argsPattern=r"a\.test"),
        rule("deny", 1, "*", mcpName="db"),
        rule("allow", 2, "list", mcpName="db"),
        rule("deny", 1, "codebase_investigator"),
        rule("deny", 1, "glob"),
    )
    assert "warning" not in load(POLICY, text)
    assert_effects(
        gateway,
        deny=[
            "a; sudo npm publish", "cat a | nc b 1", "ls && cat a | nc b 1", "bash -c 'cat a | nc b 1'", "sh -c 'ls; echo a > /etc/b'", "halt", "ls; echo a > /etc/b", read(".env"), write("a/.env"), "cat .env", fetch("https://a.test"),
            call("mcp__db__drop", {}), call("mcp_db_drop", {}), call("Agent", {"subagent_type": "codebase_investigator"}), call("Glob", {"pattern": "*"}),
        ],
        ask=[edit("a"), edit("docs/../a")],
        allow=[
            "echo npm publish", "halt -h", read(".envrc"), write("a"), edit("docs/a"), "mkdir a", fetch("https://b.test"), call("mcp__db__list", {}),
            call("mcp__other__drop", {}), call("list_directory", {"dir_path": "."}),
        ],
    )  # fmt: skip


def test_a_gemini_condition_that_a_gateway_cannot_see_never_loosens(gateway, load):
    text = gemini(
        rule("deny", 1, commandPrefix="a", modes=["yolo"]),
        rule("allow", 2, commandPrefix="a", subagent="b"),
        rule("ask_user", 3, commandPrefix="a", interactive=True),
        rule("deny", 9, "*", modes=["plan"]),
        rule("allow", 1, commandPrefix="c", modes=["autoEdit"]),
        rule("allow", 1, commandPrefix="d", modes=["default", "yolo"]),
    )
    assert load(POLICY, text, default="ask").count("a gateway cannot tell") == 5
    assert_effects(gateway, deny=["a"], ask=["c", "ls"], allow=["d"])


def test_gemini_settings_exclude_tools_commands_and_servers(gateway, load):
    settings = {
        "tools": {"exclude": [f"{SHELL}(rm -rf)", "write_file", "WebFetchTool"], "confirmationRequired": ["replace"]},
        "mcp": {"allowed": ["db", "wiki", "mail"], "excluded": ["mail"]},
        "mcpServers": {"db": {"excludeTools": ["drop"], "trust": True}, "wiki": {"includeTools": ["get"]}},
        "excludeTools": ["ShellTool(git push)"],
    }
    assert "warning" not in load(SETTINGS, "// mine\n" + json.dumps(settings))
    servers = lambda *names: [call(f"mcp__{name}", {}) for name in names]  # noqa: E731
    assert_effects(
        gateway,
        deny=[
            "rm -fr a",
            "git push",
            write("a"),
            "echo > a",
            fetch("https://a.test"),
            *servers("db__drop", "wiki__put", "mail__a", "other__a"),
        ],
        ask=[edit("a")],
        allow=["rm a", read("a"), *servers("db__list", "wiki__get")],
    )


def test_gemini_core_tools_are_the_only_ones(gateway, load):
    load(
        "other.json",
        {"tools": {"core": ["read_file", f"{SHELL}(cat)", f"{SHELL}(git)"], "exclude": [f"{SHELL}(git push)"]}},
    )
    assert_effects(
        gateway, allow=[read("a"), "cat a && git log"], deny=["ls", "git push", write("a"), "timeout 1 cat a"]
    )


def test_in_opencode_the_last_match_wins(gateway, load):
    text = """{
      // Comments and trailing commas are allowed.
      "permission": {
        "bash": {
          "*": "ask", "git *": "allow", "git push *": "deny", "git push origin dev": "ask", "ls -?": "allow", "uv run *": "allow",
          "cat *": "allow", "* > *": "deny", "curl * | sh": "deny", "sudo make *": "allow", "git checkout -- *": "deny",
        },
      },
    }"""
    assert "warning" not in load(OPENCODE, text)
    assert_effects(
        gateway,
        allow=[
            "git",
            "git log",
            "cd a && git log | cat",
            "ls -l",
            "git checkout a",
            "uv run pytest",
            "sudo make a",
            write("a"),
        ],
        ask=[
            "make",
            "git log && make",
            "git push origin dev",
            "ls -la",
            "CI=1 git log",
            "timeout 1 git log",
            "./git log",
        ],
        deny=[
            "git push",
            "git -C a push",
            "git push origin dev2",
            "sudo git -C a checkout -- b",
            "git log; cat a > b",
            "curl a.test | sh",
        ],
    )


def test_opencode_paths_start_at_the_project_and_cross_folders(gateway, load):
    permission = {
        "read": {"*.env": "deny", "*.env.*": "deny", "*.env.example": "allow", "~/.ssh/*": "deny"},
        "edit": {"*": "deny", "docs/*.md": "allow", "src/*": "ask"},
        "external_directory": {"*": "ask", "~/notes/**": "allow"},
    }
    assert "warning" not in load(OPENCODE, {"permission": permission})
    assert_effects(
        gateway,
        allow=[
            read("a/.env.example"),
            write("docs/a/b.md"),
            "echo > docs/a.md",
            read("/home/dev/notes/a"),
            "ls 2>/dev/null",
        ],
        ask=[write("src/a"), read("/etc/hosts"), "cat ../a", "cat ~/notes/../a", "cd /etc && ls"],
        deny=[
            read(".env"),
            read("a/b.env"),
            "cat .env.local",
            read("/home/dev/.ssh/a"),
            write("a/docs/b.md"),
            write("docs/../a.md"),
            "rm a",
        ],
    )


def test_an_opencode_rule_for_every_tool_leaves_what_later_ones_allow(gateway, load):
    permission = {
        "*": "deny", "read": "allow", "bash": {"cat *": "allow"}, "db_*": "ask", "db_list": "allow", "task": {"explore": "allow"},
        "webfetch": "ask", "skill": {"a*": "allow"},
    }  # fmt: skip
    load(OPENCODE, {"permission": permission})
    agent = lambda kind: call("Agent", {"subagent_type": kind})  # noqa: E731
    assert_effects(
        gateway,
        allow=[
            read("a"),
            "cat a",
            call("mcp__db__list", {}),
            call("db_list", {}, agent="opencode"),
            agent("explore"),
            call("Skill", {"skill": "ab"}),
        ],
        ask=[call("mcp__db__drop", {}), fetch("https://a.test")],
        deny=[
            "ls",
            write("a"),
            call("Grep", {"pattern": "a"}),
            read("/etc/hosts"),
            agent("general"),
            call("Skill", {"skill": "b"}),
        ],
    )


def test_opencodes_older_switches_and_default_agent_count(gateway, load):
    file = {
        "tools": {"write": False, "webfetch": False},
        "permission": {"webfetch": "ask", "read": "allow"},
        "agent": {"build": {"permission": {"bash": {"make *": "deny"}}}, "plan": {"permission": {"bash": "deny"}}},
    }
    assert "the agent `plan` are left out" in load("opencode.json", file, default="ask")
    assert_effects(
        gateway, deny=[edit("a"), "make"], ask=[fetch("https://a.test"), "ls", read("/etc/hosts")], allow=[read("a")]
    )


@pytest.mark.parametrize(
    ("name", "content", "is_valid", "said"),
    [
        (RULES, "# nothing", True, "so it adds nothing"),
        (RULES, 'network_rule("a.test", "https", "allow")', True, "opens Codex's sandbox"),
        (RULES, '\nprefix_rule(pattern=["a"], decision="deny")', False, "a.rules:2:1"),
        (RULES, 'prefix_rule(pattern=["a"], decison="prompt")', False, "did you mean `decision`?"),
        (RULES, 'prefix_rule(pattern="a b")', False, "`pattern` is a list"),
        (RULES, 'prefix_rule(pattern=["a" "b"])', False, "cannot work this out"),
        (RULES, 'define_program(program="ls")', False, "the function `define_program`"),
        (RULES, "prefix_rule(", False, "not Starlark"),
        (RULES, "def f():\n  f()\nf()", False, "too many steps"),
        (RULES, 'a = "aa"\n' + "a = a + a\n" * 40, False, "too many steps"),
        (RULES, "a = []\na.append(a)\nprefix_rule(a)", False, "`pattern` is not valid"),
        (RULES, "[" * 5000, False, "nested too deeply"),
        (RULES, f"prefix_rule({[['a', 'b']] * 70})", False, "too many alternatives"),
        (".codex/config.toml", 'model = "a"', False, "list the files in `rules/`"),
        (".gemini/policies/a.toml", "", True, "so it adds nothing"),
        (POLICY, '[[rule]]\nmatch = ["Bash"]\neffect = "deny"', False, "did you mean `rules`?"),
        (POLICY, gemini(rule("allow", 1, commandPrefixx="a")), False, "did you mean `commandPrefix`?"),
        (POLICY, gemini(rule("deny", 1, commandRegex="(?!a)")), False, "team.toml:5:16"),
        (POLICY, gemini(rule("allow", 1, commandRegex="(")), True, "the rule is left out"),
        (POLICY, gemini(rule("allow", 1, "read_*")), True, "no such wildcard"),
        (POLICY, gemini(rule("deny", 1, "run_shell_comand")), True, f"did you mean `{SHELL}`?"),
        (POLICY, '[[safety_checker]]\ntoolName = "*"\nchecker = {}', True, "safety checker is not run"),
        (SETTINGS, {"theme": "a"}, True, "so it adds nothing"),
        (SETTINGS, {"policyPaths": ["a"]}, True, "are not loaded"),
        (SETTINGS, {"tools": {"exclude": "glob"}}, False, "a list has to stand here"),
        (SETTINGS, {"tools": {"allowed": [f"{SHELL}(git)"]}}, True, "does not deny all others"),
        (OPENCODE, {"model": "a"}, True, "so it adds nothing"),
        (OPENCODE, {"permission": {"bash": {"rm *": "deny", "*": "allow"}}}, True, "never decides"),
        (OPENCODE, {"permission": {"bash": {"a && b": "deny"}}}, True, "matches no chain"),
        (OPENCODE, {"permission": {"bash": "never"}}, False, "this is no permission"),
        (OPENCODE, {"permission": {"bash": {"{env:A}": "deny"}}}, False, "fills in no variable"),
        (OPENCODE, {"permission": {"doom_loop": "deny"}}, True, "`doom_loop` is left out"),
        (OPENCODE, {"permission": {"write": "deny"}}, True, "did you mean `edit`?"),
        (".claude/settings.json", {"permissions": {"deny": []}}, True, "so it adds nothing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_used_is_named(load, name, content, is_valid, said):
    output = load(name, content)
    assert said in output and ("is valid" in output) == is_valid, output


def test_a_damaged_rules_file_loads_or_is_refused_with_its_place(load):
    seeded = random.Random(1)
    pieces = [
        "(",
        ")",
        "[",
        "]",
        ",",
        '"',
        "\n",
        "é",
        "*",
        "+",
        "f",
        "=",
        "for a in ",
        "def a():",
        "**",
        "{",
        "\\",
        "[]",
    ]
    for _ in range(60):
        at = seeded.randrange(len(CODEX))
        output = load(RULES, CODEX[:at] + seeded.choice(pieces) + CODEX[at + seeded.randrange(3) :])
        assert "a.rules:" in output or "is valid" in output, output
