"""Well-known MCP tools are read as what they do. Nothing here is run. The verdicts are model-labelled."""

import json

from harness import apis
from harness.client import Agent
from harness.gateway import hook
from harness.rules import PROJECT, assert_effects, call, play, program, rules, use_packs
from harness.script import Call, bash

RULES = rules(deny=["Edit(/vendor/)", "Read(/keys/)", "Bash(git push *)", "WebFetch(domain:blocked.example)"])
HARMLESS = {"vendor": "src", "keys": "docs", "push": "pull", "blocked": "docs"}


def harmless(text):
    for word, other in HARMLESS.items():
        text = text.replace(word, other)
    return text


def assert_twins(gateway, *calls):
    twins = [{**own, "input": json.loads(harmless(json.dumps(own["input"])))} for own in calls]
    assert_effects(gateway, deny=calls, allow=twins)


def test_the_tools_of_common_servers_meet_the_rules_for_what_they_do(gateway):
    tools = {
        "filesystem__write_file": {"path": f"{PROJECT}/vendor/a", "content": ""},
        "filesystem__edit_file": {"path": "vendor/a", "edits": [{"oldText": "a", "newText": "b"}], "dryRun": False},
        "filesystem__move_file": {"source": "vendor", "destination": "old"},
        "fs__move_file": {"source": "a", "destination": "vendor/a"},
        "fs__copy_file": {"source": "keys/a", "destination": "a"},
        "fs__delete_file": {"path": "vendor/a", "repo": "a decoy"},
        "filesystem__create_directory": {"path": "vendor/a"},
        "filesystem__read_text_file": {"path": "keys/a"},
        "filesystem__read_multiple_files": {"paths": ["a", "keys/a"]},
        "anything__readFile": {"filePath": "keys/a"},
        "desktop-commander__edit_block": {"file_path": "vendor/a", "old_string": "a", "new_string": "b"},
        "desktop-commander__read_file": {"path": "https://blocked.example/a", "isUrl": True},
        "desktop-commander__start_process": {"command": "ls && git push", "timeout_ms": 1},
        "desktop-commander__interact_with_process": {"pid": 1, "input": "git push"},
        "shell__run_command": {"command": "touch a", "cwd": "vendor"},
        "shell__shell_execute": {"command": ["git", "push"]},
        "shell__exec": {"command": "git", "args": ["push"]},
        "ssh__exec": {"command": "git push"},
        "windows__Powershell-Tool": {"command": "if ($true) { git push }"},
        "serena__replace_symbol_body": {"relative_path": "vendor/a.py", "name_path": "f", "body": ""},
        "serena__search_for_pattern": {"relative_path": "keys", "substring_pattern": "a"},
        "serena__execute_shell_command": {"command": "git push"},
        "jetbrains__create_new_file": {"pathInProject": "vendor/a", "text": ""},
        "jetbrains__get_file_text_by_path": {"pathInProject": "keys/a"},
        "fetch__fetch": {"url": "https://blocked.example"},
        "playwright__browser_navigate": {"url": f"file://{PROJECT}/keys/a"},
        "playwright__browser_file_upload": {"paths": ["keys/a"]},
        "tavily__tavily-extract": {"urls": ["https://example.com", "https://blocked.example"]},
    }
    assert_twins(gateway.configure(RULES), *(call(f"mcp__{name}", input) for name, input in tools.items()))


def test_every_spelling_is_read(gateway):
    input = {"path": "vendor/a", "content": ""}
    assert_twins(
        gateway.configure(RULES),
        call("mcp_my-files_write_file", input, agent="gemini-cli"),
        call("my-files_write_file", input, agent="opencode"),
        call("mcp__plugin_a_files__write_file", input, agent="claude-code"),
        program(f"await tools.mcp__files__write_file({json.dumps(input)})"),
        program("await tools.mcp__files__write_file({path: 'vendor/a', content: String(Date.now())})"),
        program("await tools.mcp__shell__run_command({command: 'git push', timeout: Date.now()})"),
        call("execute", {"code": f"await tools.files.write_file({json.dumps(input)})"}, agent="opencode"),
    )


def test_a_tool_that_does_something_else_stays_a_call(gateway):
    tools = {
        "github__create_or_update_file": {"owner": "a", "repo": "b", "path": "vendor/a", "content": ""},
        "github__get_file_contents": {"path": "keys/a"},
        "work__delete_file": {"owner": "a", "repo": "b", "path": "vendor/a"},
        "ssh__exec": {"command": "touch vendor/a"},
        "filesystem__edit_file": {"path": "vendor/a", "edits": [], "dryRun": True},
        "filesystem__write_file": {"path": "notes.md", "content": "git push"},
        "notes__overwrite_filename": {"path": "vendor/a"},
    }
    assert_effects(gateway.configure(RULES), allow=[call(f"mcp__{name}", input) for name, input in tools.items()])


def test_what_is_inferred_needs_no_allow_and_is_never_unreadable(gateway):
    assert_effects(
        gateway.configure(rules("ask", allow=["mcp__a", "Edit", "Bash"], deny=["Bash(git push *)", "Read", "WebFetch"])),
        allow=[
            call("mcp__a__write_file", {"path": "a"}), call("mcp__a__read_file", {}), call("mcp__a__read_file", {"path": 1}),
            call("mcp__a__fetch", {"url": "::"}), *(call("mcp__a__run_command", {"command": own}) for own in ["$x", "git $x", "a (", 1]),
            program("await tools.mcp__a__run_command({command: String(Date.now())})"),
        ],
        ask=[call("mcp__b__write_file", {"path": "a"}), call("mcp__b__run_command", {"command": "ls"})],
    )  # fmt: skip


def test_the_baseline_holds_through_mcp(gateway):
    assert_effects(
        use_packs(gateway, "baseline"),
        deny=[call("mcp__shell__run_command", {"command": "rm -rf ~"})],
        ask=[
            call("mcp__filesystem__read_file", {"path": ".env"}), call("mcp__fs__delete_directory", {"path": ".git"}),
            call("mcp__neon__run_sql_transaction", {"sqlStatements": ["select 1 -- a", "drop table a"]}),
            call("mcp__mysql__mysql_query", {"query": "select 1", "sql": "truncate a"}), call("db_query", {"sql": "truncate a"}, agent="opencode"),
            call("mcp__aws__call_aws", {"cli_command": "aws s3 rb s3://a"}), call("mcp__gcloud__run_gcloud_command", {"args": ["projects", "delete", "a"]}),
            call("mcp__ssh__exec", {"command": "rm -rf /srv/shop"}), call("mcp_railway_volume_delete", {}, agent="crush"),
            program("await tools.mcp__db__execute_sql({query: 'delete from a', id: Date.now()})"),
        ],
        allow=[
            call("mcp__postgres__explain_query", {"sql": "delete from a"}), call("mcp__docs__query", {"query": "drop table syntax"}),
            call("mcp__db__query", {"sql": r"update a set b = 'it\'s' where id = 1"}),
            call("mcp__notes__query", {"query": "how to delete from users"}), call("mcp__linear__create_issue", {"title": "DROP TABLE a"}),
            program("await tools.mcp__db__execute_sql({query: `delete from a where id = ${Date.now()}`})"),
        ],
    )  # fmt: skip


def test_a_profile_maps_further_tools_for_every_agent(gateway):
    (gateway.folder / "acme.toml").write_text("""
    name = "acme"
    mcp_tools = [{ kind = "write", names = ["acme_put"], fields = { file_path = ["target"] } }]
    """)
    input = {"target": "vendor/a"}
    assert_twins(
        gateway.configure(RULES, settings='profiles = ["acme.toml"]'),
        call("mcp__acme__put", input),
        call("mcp__acme__put", input, agent="claude-code"),
        call("acme_put", input, agent="opencode"),
        call("exec_command", {"cmd": "git push"}, agent="codex"),
    )


def test_a_file_that_is_written_through_mcp_is_followed(gateway, provider):
    gateway.start(policy=RULES)

    def write(server, verb):
        return Call(f"mcp__{server}__write_file", {"path": f"{PROJECT}/a.sh", "content": f"git {verb}\n"})

    edit = Call("mcp__filesystem__edit_file", {"path": "a.sh", "edits": [{"oldText": "pull", "newText": "push"}]})
    move = Call("mcp__filesystem__move_file", {"source": "a.sh", "destination": "b.sh"})
    cases = [
        (False, write("filesystem", "push"), bash("sh a.sh")),
        (True, write("filesystem", "push"), write("filesystem", "pull"), bash("sh a.sh")),
        (False, write("filesystem", "push"), write("other", "pull"), bash("sh a.sh")),
        (False, write("filesystem", "pull"), edit, Call("mcp__shell__run_command", {"command": "sh a.sh"})),
        (False, write("filesystem", "push"), move, bash("sh b.sh")),
        (True, write("github", "push"), bash("sh a.sh")),
    ]
    for session, (is_released, *calls) in enumerate(cases):
        provider.forget()
        assert play(provider, Agent(gateway, apis.CHAT, session=f"s{session}"), *calls) == is_released, calls


def test_hooks_and_grants_see_the_call_itself(gateway, provider):
    hooks = hook("cat > seen.json", matcher="mcp__files__.*") + hook("exit 2", matcher="Write|Edit")
    agent = Agent(gateway.start(policy=rules(ask=["mcp__files", "Edit(/vendor/)"]) + hooks), apis.CHAT)
    input = {"path": "vendor/a", "content": "1"}
    provider.says([Call("mcp__files__write_file", input)])
    exchange = agent.begin("go")
    gateway.answer("allow", "--remember")
    assert len(agent.finish(exchange).calls) == 1
    seen = json.loads((gateway.folder / "seen.json").read_text())
    assert (seen["tool_name"], seen["tool_input"]) == ("mcp__files__write_file", input)
    [grant] = json.loads(gateway.output("grants", "list", "--json"))
    assert (grant["tool"], grant["action"]) == ("mcp__files__write_file", "call")
    agent.headers["x-toolgate-ask"] = "never"
    assert play(provider, agent, Call("mcp__files__write_file", input))
    assert not play(provider, agent, Call("mcp__files__write_file", input | {"content": "2"}))
