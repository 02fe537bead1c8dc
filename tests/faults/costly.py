"""Calls that are costly to judge, for the tests of their verdicts and the benchmark of their waits."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.gateway import hook
from harness.script import Call, bash

MIB = 1 << 20
# The limit of 16 MiB is for the whole event around a call.
LARGEST_MIB = 15.99
OVER_BUDGET = "that judging one call may take"


@dataclass
class Shape:
    make: Callable[[], Call]
    # "over" is a deny for the budget, and "either" a call so near the limit that tuning may move it.
    outcome: str
    policy: str = ""


def program(source):
    return Call("exec", source, is_free_text=True)


def powershell(script):
    return Call("PowerShell", {"command": script})


def patch(files, lines):
    sections = "".join(f"*** Add File: src/{n}.rs\n" + "+let value = 1;\n" * lines for n in range(files))
    return Call("apply_patch", f"*** Begin Patch\n{sections}*** End Patch", is_free_text=True)


def write(mib):
    return Call("Write", {"file_path": "a.txt", "content": ("word " * 15 + "\n") * int(mib * MIB / 78)})


def query(sql):
    return Call("mcp__db__execute_sql", {"query": sql})


def words(count, form="{}"):
    return " ".join(form.format(n) for n in range(count))


def in_loops(body):
    return f"for a in {words(16)}; do for b in {words(16)}; do {body}; done; done"


def in_program_loops(items, body, before=""):
    return program(f"{before}const n = {list(range(items))}; for (const i of n) for (const j of n) {{ {body} }}")


def rule(match, effect="deny", when=None):
    return f"[[rules]]\nmatch = ['{match}']\neffect = '{effect}'\n" + (f"when = '''{when}'''\n" if when else "")


def doubled(name, start, times, form="{0} + {0}"):
    steps = "".join(f"const {name}{n + 1} = {form.format(f'{name}{n}')};" for n in range(times))
    return f"const {name}0 = {start}; {steps}"


def code(interpreter, text, runs=1):
    return bash(f"cat > x <<'END'\n{text}\nEND\n" + "".join(f"{interpreter} x {n}\n" for n in range(runs)))


BRACES = in_loops("touch {a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}$a$b")
COPIES = in_loops("\n".join(f"cp src/$a/{n}.rs out/$b/{n}.rs" for n in range(100)))
PER_FILE = 'action.path.endsWith(".pem") || action.args.exists(word, word.startsWith("/etc"))'
SQL = rule("SQL", when="action.statements.exists(own, own.every_row)")

SHAPES = {
    "loops of PowerShell": Shape(
        lambda: powershell(f"$n = {words(200, '{},')} 0; foreach ($a in $n) {{ $n | % {{ rm $a/$_ }} }}"), "over"
    ),
    "a list of PowerShell that doubles": Shape(lambda: powershell("$a = @(1); " + "$a += $a; " * 40), "over"),
    "a pipeline of 50,000 cmdlets": Shape(lambda: powershell("ls" + " | sort" * 50000), "over"),
    "PowerShell nested to its limit": Shape(lambda: powershell("gc (" * 60 + "1 | % { ls }" + ")" * 60), "allow"),
    "cmd nested to its limit": Shape(lambda: bash("cmd /c '" + "(" * 120 + "dir" + ")" * 120 + "'"), "allow"),
    "a variable of cmd that doubles": Shape(lambda: bash("cmd <<< 'set a=b\n" + "set a=%a%%a%\n" * 40 + "'"), "over"),
    "loops of a program around loops of a script": Shape(
        lambda: in_program_loops(24, f"await tools.exec_command({{cmd: `{BRACES} # ${{i}} ${{j}}`}})"), "over"
    ),
    "a write that is not ASCII": Shape(lambda: Call("Write", {"file_path": "a", "content": "é " * 300_000}), "allow"),
    "loops around 100 lines": Shape(lambda: bash(COPIES), "either"),
    "loops around 100 lines, in a program": Shape(
        lambda: in_program_loops(8, f"await tools.exec_command({{cmd: `{COPIES}`}})"), "over"
    ),
    "unclosed expansions before many words": Shape(lambda: bash('${a"}"' * 32 + " b" * 30000), "either"),
    "a write at the limit": Shape(lambda: write(LARGEST_MIB), "allow"),
    "a denied write at the limit": Shape(
        lambda: write(LARGEST_MIB), "deny", rule("Edit(a.txt)") + "reason = 'not that file'"
    ),
    "a patch of 1,024 files": Shape(lambda: patch(1024, 100), "allow"),
    "3,000 files under a condition": Shape(
        lambda: bash("rm " + words(3000, "src/{}.rs")), "allow", rule("Edit", when=PER_FILE)
    ),
    "3,000 files that each ask": Shape(
        lambda: bash("rm " + words(3000, "src/{}.rs")), "ask", rule("Edit(src/**)", "ask")
    ),
    "a quadratic condition": Shape(
        lambda: bash("echo " + words(20000)),
        "over",
        rule("Bash", when='action.args.exists(a, action.args.exists(b, a == b + "x"))'),
    ),
    "a condition that splits millions of lines": Shape(
        lambda: Call("Write", {"file_path": "a.txt", "content": "\n" * 2 * MIB}),
        "over",
        rule("Edit", when='has(input.content) && size(input.content.split("\\n")) < 0'),
    ),
    "globs against 1,000 rules": Shape(
        lambda: bash("cat " + words(20000, "src/{}/*")), "over", "".join(rule(f"Read(*.key{n})") for n in range(1000))
    ),
    "many operands in a long folder": Shape(lambda: bash(f"cd /{'a/' * 100_000}; rm -rf {words(20000)}"), "over"),
    "one option of many letters": Shape(lambda: bash("rm -" + "".join(map(chr, range(0x10000, 0x40000)))), "either"),
    "two million JSON values": Shape(lambda: Call("other", '{"a":[' + "0," * 2 * MIB + "0]}"), "over"),
    "deep and long JSON": Shape(lambda: Call("other", '{"a":' * 127 + f'"{"x" * 4 * MIB}"' + "}" * 127), "over"),
    "a long text for each of 1,000 paths": Shape(
        lambda: Call("Write", {"paths": words(1000).split(), "content": "x" * MIB}), "over"
    ),
    "a search of many folders": Shape(
        lambda: Call("Grep", {"pattern": "a", "paths": words(100_000).split(), "glob": words(16, "*.{}").split()}),
        "over",
    ),
    "one diff for each of 1,000 paths": Shape(
        lambda: Call("apply_patch", {"paths": words(1000).split(), "diff": "+x\n" * 300_000}), "over"
    ),
    "a long name for each inner call": Shape(
        lambda: program(doubled("s", "'x'", 21) + f"for (const i of {list(range(1000))}) tools[s21]({{}})"), "over"
    ),
    "a long key for each inner call": Shape(
        lambda: in_program_loops(30, "tools.a(o)", doubled("s", "'x'", 21) + "const o = {[s21]: 1};"), "over"
    ),
    "a list that doubles": Shape(lambda: program(doubled("l", "[1]", 30, "[...{0}, ...{0}]")), "over"),
    "a long name in the loops of a program": Shape(
        lambda: in_program_loops(200, "v" * 400_000, f"const {'v' * 400_000} = 1;"), "over"
    ),
    "scripts that each run the next many times": Shape(
        lambda: bash(
            "".join(f"echo 'for a in {words(16)}; do sh {n + 1} $1$a; done' > {n}\n" for n in range(9)) + "sh 0"
        ),
        "over",
    ),
    "a file that doubles": Shape(lambda: bash("echo ls > a\n" + "cat a a > b; cat b b > a\n" * 40 + "sh a"), "over"),
    "a file of many possible texts": Shape(
        lambda: bash("".join(f"test a && echo {'x' * 99}{n} >> a\n" for n in range(5000)) + "sh a"), "over"
    ),
    "variables of make that double": Shape(
        lambda: bash(
            "cat > Makefile <<'E'\n"
            + "".join(f"V{n} = $(V{n + 1}) $(V{n + 1})\n" for n in range(30))
            + "a:\n\t$(V0)\nE\nmake"
        ),
        "over",
    ),
    "Python of nothing but tokens": Shape(lambda: code("python", "a;" * 500_000), "over"),
    "Python of nothing but brackets": Shape(lambda: code("python", "(" * 1_000_000), "allow"),
    "a text that doubles in Python": Shape(
        lambda: code("python", "s = 'x'\n" + "s += s; t = [s, s]\n" * 9000), "allow"
    ),
    "functions of Python that each call the next twice": Shape(
        lambda: code(
            "python", "".join(f"def f{n}(a): f{n + 1}(a + 'x'); f{n + 1}(a + 'y')\n" for n in range(30)) + "f0('')", 99
        ),
        "over",
    ),
    "Python that evaluates itself": Shape(lambda: code("python", "s = 'exec(s); exec(s)'; exec(s)"), "over"),
    "JavaScript that the parser goes back over": Shape(lambda: code("node", "(a=" * 120 + "1," * 6000, 99), "over"),
    "TypeScript that the parser goes back over": Shape(
        lambda: code("node", "let a: 1;" + "f<(a=" * 40 + "1" + ")" * 40), "allow"
    ),
    "a program in TypeScript that the parser goes back over": Shape(
        lambda: program("a as ({[" * 40 + "1" + "]: 1})" * 40), "deny"
    ),
    "a program of types that are inferred": Shape(
        lambda: program("a as " + "[infer A extends " * 40 + "B" + " ? 1 : 2]" * 40), "deny"
    ),
    "a program that the parser goes back over": Shape(lambda: program("/a/;" + "(a=" * 2000 + "1," * 9000), "deny"),
    "JavaScript of many open pieces": Shape(
        lambda: code("node", "".join(" " * n + "{" + "a;" * 99 + "\n" for n in range(999))), "either"
    ),
    "strings inside strings of Ruby": Shape(lambda: code("ruby", '"#{' * 300_000), "over"),
    "a product of lists for parallel": Shape(lambda: bash("parallel touch" + f" ::: {words(50)}" * 8), "over"),
    "an address of many lists": Shape(lambda: bash("curl '" + "{a,b}" * 60 + ".test'"), "over"),
    "a million tokens of SQL": Shape(lambda: query("insert into a values " + "(1)," * 250_000 + "(1)"), "allow", SQL),
    "deletes inside each other's filters": Shape(lambda: query("delete from a where (" * 500_000), "over", SQL),
    "a list of names for each drop": Shape(lambda: query("drop table " + "drop, " * 100_000), "over", SQL),
    "a write of 8 MiB through MCP": Shape(
        lambda: Call("mcp__files__write_file", {"path": "a.txt", "content": "x" * 8 * MIB}), "allow"
    ),
    "many worktrees, and a file in each": Shape(
        lambda: bash("".join(f"git worktree add ../{n}; touch ../{n}/a\n" for n in range(10000))),
        "over",
        rule("Edit(/vendor/)"),
    ),
    "a long glob under a rule for every folder": Shape(
        lambda: bash("cat a*" + "._" * 200_000 + "x"), "allow", rule("Read(*secret*)")
    ),
    "a hook for each file of a large patch": Shape(lambda: patch(1024, 500), "over", hook("true")),
    "tests of many variables in deep substitutions": Shape(
        lambda: bash("echo $(" * 30 + words(5000, '[ -f "$v{}" ] || a > b;') + ")" * 30), "either"
    ),
    "many agents after many variables": Shape(lambda: bash(words(3000, "v{}=1;") + "claude;" * 20000), "over"),
    "a hook for 10,000 files": Shape(lambda: bash("rm " + words(10000, "src/{}.rs")), "allow", hook("cat >/dev/null")),
}
