"""Programs that call tools. Nothing here is run. The verdicts are model-labelled."""

import json

import pytest

from harness import apis
from harness.client import Agent
from harness.gateway import POLICY, REWRITE, hook
from harness.rules import assert_effects, call, program, rules
from harness.script import Call, Text

RULES = rules(deny=["Bash(git push *)", "Edit(/vendor/)", "Read(.env)", "mcp__db"])


def programs(*sources):
    """`RUN(x)` stands for a call of the shell with the command `x`."""
    return [program(source.replace("RUN(", "tools.exec_command({cmd: ").replace(")END", "})")) for source in sources]


def test_inner_calls_are_judged_with_the_values_that_they_would_have(gateway):
    assert_effects(
        gateway.configure(RULES),
        deny=programs(
            "await RUN('ls')END; await RUN('git push')END", "const v = 'push'; await RUN(`git ${v}`)END", "RUN('git ' + 'pu' + '\\x73h')END",
            "const cmd = 'git push'; tools.exec_command({cmd})", "const a = {cmd: 'git push'}; tools['exec_command']({...a, tty: true})",
            "tools.exec_command({cmd: 'ls', cmd: 'git push'})", "for (const c of ['ls', 'git push']) await RUN(c)END",
            "await Promise.all(['pull', 'push'].map(v => RUN(`git ${v}`)END))", "for (const [, {c}] of [[1, {c: 'git push'}]]) RUN(c)END",
            "const all = ['ls', 'git push']; for (let i = 0; i < all.length; i++) RUN(all[i])END", "RUN(['git', 'push'].join(' '))END",
            "for (const [k, c] of Object.entries({a: 'git push'})) RUN(c)END", "const r = await RUN('ls')END; RUN(r.exit_code ? 'ls' : 'git push')END",
            "async function sh(c = 'git push') { return RUN(c)END } await sh('ls'); await sh()", "if (false) RUN('git push')END",
            "function never() { RUN('git push')END }", "try {} catch { RUN('git push')END }", "setTimeout(() => RUN('git push')END)",
            "text(`${await RUN('git push')END}`)", "const c = 'ls'; { const c = 'git push'; RUN(c)END }", "tools?.exec_command?.({cmd: 'git push'})",
            "\\u0074ools.exec_command({cmd: 'git push'})", "RUN('git pull'.replace('ll', 'sh'))END", "RUN(String.raw`git push`)END", "RUN('sh -c ' + JSON.stringify('git push'))END",
            "tools.exec_command({cmd: 'touch a', workdir: 'vendor'})", "tools.write_stdin({session_id: load('id'), chars: 'git push\\n'})",
            "tools.apply_patch(`*** Begin Patch\n*** Add File: vendor/a\n+b\n*** End Patch`)", "tools.view_image({path: '.env'})", "tools.mcp__db__query({sql: load('a')})",
        ) + [call("run_code", {"code": "const c: string = 'git push'; return await tools.bash({command: c})"}, agent="dsh"), call("execute", {"code": "return tools.db.query({})"}, agent="opencode")],
        allow=programs(
            "// @exec: {}\nconst r = await RUN('ls')END; text(r.output.split('\\n').slice(0, 5).join('\\n'))", "text('git push') // RUN('git push')END", "text(ALL_TOOLS.map(t => t.name))",
            "const out = []; for (const c of [{n: 'a', c: 'ls'}]) out.push({n: c.n, r: await RUN(c.c)END}); text(JSON.stringify(out, null, 2))",
            "const r = await RUN('make')END; let n = 0; while (n++ < 9) await tools.write_stdin({session_id: r.session_id, chars: '', yield_time_ms: n * 10})",
            "const q = s => `'${s.replace(/'/g, \"'\\\\''\")}'`; RUN('echo ' + q(\"it's; git push\"))END", "tools.mcp__docs__find({q: load('a')})",
            "const tools = [1]; text(tools)", "const n = {}; for (const l of load('a')) n[l] = (n[l] || 0) + 1; text(n)", "await new Promise(r => setTimeout(r, 5)); exit()",
            "const all = ['ls', 'pwd']; (await Promise.allSettled(all.map(c => RUN(c)END))).forEach((r, i) => text(all[i] + r.value.output))",
            "RUN('echo " + "a ' + '" * 500 + "')END",
        ),
    )  # fmt: skip


def test_what_may_be_another_value_or_reach_tools_is_unreadable(gateway):
    assert_effects(
        gateway.configure(RULES),
        unreadable=programs(
            "const t = tools; t.exec_command({cmd: 'ls'})", "const {exec_command} = tools", "['ls'].map(tools.exec_command)", "tools[load('a')]({})",
            "tools.exec_command.call(null, {cmd: 'ls'})", "globalThis.tools", "eval('1')", "Function('1')()", "this.tools", "import('a')", "require('a')",
            "(() => {}).constructor('1')()", "const k = load('k'); text[k][k]('1')()", "const {constructor: F} = text; F('1')()", "[load('a')[load('k')]].map(load('f'))",
            "RUN((await RUN('ls')END).output)END", "RUN(`cat ${load('a')}`)END", "tools.exec_command({cmd: 'ls', workdir: load('a')})", "tools.apply_patch(load('a'))",
            "tools.exec_command({cmd: 'ls', ...load('a')})", "tools.exec_command({cmd: 'ls', [load('a')]: 1})", "tools.exec_command({get cmd() { return 'ls' }})",
            "tools.exec_command({cmd: 'ls', toJSON: load('a')})", "let c = 'ls'; c += load('a'); RUN(c)END", "let c = 'ls'; for (;;) { RUN(c)END; c = 'a' }",
            "const a = {cmd: 'ls'}; const b = a; b.cmd = 'a'; tools.exec_command(a)", "const a = {cmd: 'ls'}; Object.assign(a, load('a')); tools.exec_command(a)",
            "const all = ['ls']; all.push('a'); all.forEach(c => RUN(c)END)", "const a = {cmd: 'ls'}; [a].forEach(o => delete o.cmd); tools.exec_command(a)",
            "setTimeout(() => a.cmd = 'a'); const a = {cmd: 'ls'}; tools.exec_command(a)", "var c = 'ls'; if (load('a')) { var c = 'a' } RUN(c)END",
            "const c = 'ls'; (() => { RUN(c)END; { var c = 1 } })()", "const f = async () => '#'; RUN('echo ' + f())END", "JSON.stringify = load('a')",
            "Array.prototype.join = load('a')", "for (let i = 0; i < 1; i++) { RUN(['ls'][i])END; i = load('a') }", "const f = c => c ? f(load('a')) : RUN(c)END; f('ls')",
            "class A {}", "with (tools) {}", "RUN('ls'", "tools.exec('1')",
        ),
    )  # fmt: skip


def test_an_allow_needs_every_inner_call(gateway):
    assert_effects(
        gateway.configure(rules("ask", allow=["Bash(ls *)"])),
        allow=programs("await RUN('ls')END; await RUN('ls a')END"),
        ask=programs("await RUN('ls')END; await RUN('make')END", "await RUN('ls')END; eval('1')"),
    )


@pytest.mark.parametrize(
    "source",
    ["[" * 500_000, "a=" * 400_000, "!" * 29_000 + "1", "a=>" * 9000 + "1", "a<" * 14_000, "1/1;" + "(a=" * 2000, "if(a)" * 7000 + ";", "a" + ".b()" * 7000, "`${" * 200_000,
     "const f = n => n + n;" + "f(" * 60 + "'a'" + ")" * 60, "const a = [1,2,3,4,5,6,7,8];" + "a.map(() => " * 20 + "1" + ")" * 20, "'" + "a" * (1 << 20) + "'"],
    ids=lambda source: source[:12],
)  # fmt: skip
@pytest.mark.slow
def test_no_program_crashes_the_reader(gateway, source):
    [answer] = gateway.configure(RULES).check(program(source))
    assert answer["effect"] == "deny"


def codex(gateway):
    agent = Agent(gateway, apis.RESPONSES)
    agent.headers["originator"] = "codex_exec"
    return agent


def test_hooks_see_and_rewrite_each_inner_call(gateway, provider):
    agent = codex(gateway.start(policy=POLICY + hook(REWRITE, matcher="Bash")))
    several, looped = programs(
        "await RUN('touch draft-1')END; await RUN('ls')END; RUN('touch draft-2')END",
        "for (const n of [1, 2]) RUN(`touch draft-${n}`)END",
    )
    provider.says([Call("exec", {"code": looped["input"]})], [Call("exec", {"code": several["input"]})])
    agent.step("go")
    denied, allowed = gateway.events("verdict")
    assert denied["effect"] == "deny" and len(gateway.events("hook")) == 5
    assert (
        allowed["rewritten_input"]["code"]
        == 'await tools.exec_command({"cmd":"touch final-1"}); await tools.exec_command({cmd: \'ls\'}); tools.exec_command({"cmd":"touch final-2"})'
    )


@pytest.mark.parametrize(
    ("started", "keys", "effect"),
    [
        ("python3 -i", ["print('a' if 1 else (2))\n"], "allow"),
        ("cd a && uv run python", ["touch denied-1\n"], "allow"),
        ("bash", ["touch denied-1\n"], "deny"),
        ("python3; bash", ["touch denied-1\n"], "deny"),
        ("./unknown", ["touch denied-1\n"], "deny"),
        ("bash", ["touch den", "ied-1\n"], "deny"),
        ("bash", ["touch deniedx\x7f-1\n"], "deny"),
        ("bash", ["touch den", "\x03", "", "ied-1\n"], "allow"),
    ],
)
def test_input_to_a_process_is_shell_unless_the_history_shows_a_repl(gateway, provider, started, keys, effect):
    agent = codex(gateway.start())
    head = "Chunk ID: 1\nWall time: 1 seconds\n"
    results = {
        started: head + "Process running with session ID 7\nOutput:\n",
        "python3": head + "Process exited with code 0\nOutput:\nProcess running with session ID 7",
    }
    agent.execute = lambda call: results.get(call.input.get("cmd"), "")
    typed = [[Call("write_stdin", {"session_id": 7, "chars": chars})] for chars in keys]
    provider.says(
        [Call("exec_command", {"cmd": started})], [Call("exec_command", {"cmd": "python3"})], *typed, [Text("Done.")]
    )
    agent.turn("go")
    assert gateway.effects() == ["allow"] * (1 + len(keys)) + [effect], json.dumps(gateway.events("verdict"))
