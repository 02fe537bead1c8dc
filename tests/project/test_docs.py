"""Every example in the manual is run or parsed, and every link leads somewhere.

Examples name hosts that are not ours. So a configuration is only checked and never served, and of a shell block only
the `toolgate` commands are run, without their variables, on a configuration whose upstreams are the scripted provider.
"""

import functools
import itertools
import json
import pathlib
import re
import shlex
import subprocess
import tempfile
import textwrap
import tomllib
import urllib.parse

import pytest
import yaml

from harness import apis
from harness.client import Agent
from harness.gateway import BINARY, ROOT
from harness.script import PATIENCE, Text, bash

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"(?ms)^[ \t]*(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^[ \t]*(?P=fence)[ \t]*$")
SAMPLE_REFERENCE = "7GK2M9QX4TZB"
# For the files that an example lists, by how their paths end. An agent's file that adds nothing would get a warning.
STAND_INS = {
    ".rules": 'prefix_rule(pattern = ["ls"])',
    ".gemini/policies/team.toml": '[[rule]]\ntoolName = "glob"\ndecision = "allow"',
    "opencode.json": {"permission": "allow"},
    ".json": {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}},
    "cases.toml": 'cases = [{ call = "ls", effect = "allow" }]',
    ".toml": "",
}

# These need an agent, a server, a question, a repository or PostgreSQL, or do not end by themselves. Each has tests of its own.
NOT_RUN = [
    "approvals",
    "audit tail",
    "console",
    "demo",
    "doctor",
    "exceptions confirm",
    "exceptions remove",
    "grants revoke",
    "login",
    "relay",
    "replicas",
    "run",
    "serve",
    "sessions fork",
    "sessions resume",
    "sessions stop",
    "store copy",
    "store restore-access",
    "token",
    "trust",
]


def blocks(text):
    """The line, language and text of each fenced block."""
    return [
        (text.count("\n", 0, found.start()) + 1, found["language"].strip(), textwrap.dedent(found["text"]))
        for found in FENCE.finditer(text)
    ]


def prose(text):
    return FENCE.sub("", text)


def name_of(page):
    return str(page.relative_to(ROOT))


@functools.cache
def printed(*arguments):
    with tempfile.TemporaryDirectory() as home:
        return subprocess.check_output([BINARY, *arguments], env={"HOME": home}, text=True, timeout=PATIENCE)


def subcommands(*path):
    listed = re.search(r"(?s)\nCommands:\n(.*?)\n\n", printed("help", *path))
    return re.findall(r"(?m)^  (\S+)", listed[1]) if listed else []


def check_against_help(words):
    """Returns the subcommand that the words name. Trying them with `--help` would not do, as `run` passes that on."""
    path, words = [], itertools.takewhile(lambda word: word != "--", words)
    for word in words:
        if re.match(r"--?[a-zA-Z]", word):
            flag = word.split("=")[0]
            known = re.search(rf"(?m)^ +(?:-\w, )?{flag}\b(?!-)(?:, --[\w-]+)?( <)?", printed("help", *path))
            assert known, f"`{shlex.join(['toolgate', *path])}` has no flag {flag}"
            if known[1] and flag == word:
                next(words, None)
        elif subcommands(*path) and word != "…":
            assert word in subcommands(*path), f"`{shlex.join(['toolgate', *path])}` has no subcommand {word}"
            path.append(word)
    return path


def commands(script):
    """The arguments of each `toolgate` command, and the file that its output goes to."""
    for line in script.replace("\\\n", " ").splitlines():
        if not re.search(r"(?<![\w/.-])toolgate ", line):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, words in itertools.groupby(lexer, lambda word: word in ("|", "||", "&", "&&", ";", "(", "<(", ")")):
            words = list(itertools.dropwhile(lambda word: re.match(r"\w+=|sudo$|exec$", word), words))
            if words[:1] == ["toolgate"]:
                arguments = list(itertools.takewhile(lambda word: word not in ("<", ">", ">>"), words[1:]))
                yield arguments, words[words.index(">") + 1] if ">" in words else None


class Reader:
    """Follows examples in a scratch folder."""

    def __init__(self, gateway, provider):
        self.gateway, self.provider = gateway, provider

    def follow(self, language, text, page=ROOT / "README.md"):
        checks = {
            "console": self.transcript,
            "json": json.loads,
            "python": lambda text: compile(text, page.name, "exec"),
            "sh": self.script,
            "toml": lambda text: self.toml(text, page),
            "yaml": yaml.safe_load,
        }
        assert language in checks, f"no check for the language {language!r}; mark sample output as `text`"
        checks[language](text)

    def toml(self, text, page):
        table = tomllib.loads(text)
        in_configuration, in_policy = (
            table.keys() & json.loads(printed("policy", "schema", *kind))["properties"] for kind in (["config"], [])
        )
        if "cases" in table:
            self.load(policies=["builtin:baseline"], example=text)
            self.gateway.output("policy", "test", "--cases", "example.toml")
        elif "name" in table:
            self.load(settings='profiles = ["example.toml"]', example=text)
        elif len(in_policy) > len(in_configuration):
            self.load(policy=text)
            tested = self.gateway.run("policy", "test")
            assert tested.returncode == 0, tested.stdout
        elif in_configuration:
            self.load(configuration=text)
        elif page.parent.name != "agents":
            # An agent's page shows that agent's own file. All that is left is a table whose keys are models.
            self.load(settings='telemetry.prices = "example.toml"', example=text)

    def load(self, configuration=None, example="", **parts):
        self.gateway.configure(**parts).write("example.toml", example)
        if configuration:
            self.gateway.config.write_text(configuration)
            self.make_files(re.findall(r'"([^" ]+)"', configuration))
        # An example may take a secret from a variable.
        variables = re.findall(r'(?:\$|_env = ")([A-Z_]+)', configuration or parts.get("policy", ""))
        done = self.gateway.run("check", env=dict.fromkeys(set(variables) - self.gateway.env.keys(), "made-up"))
        assert (done.returncode, done.stderr) == (0, ""), done.stderr

    def make_files(self, words):
        for word in words:
            path = (self.gateway.folder / word.replace("~/", "home/")).resolve()
            if path.suffix in (".toml", ".json", ".rules") and not path.exists():
                content = next(text for ending, text in STAND_INS.items() if str(path).endswith(ending))
                self.gateway.write(path.relative_to(self.gateway.folder.resolve()), content)

    def script(self, text):
        parsed = subprocess.run(["bash", "-n"], input=text, capture_output=True, text=True)
        assert (parsed.returncode, parsed.stderr) == (0, ""), parsed.stderr
        return "".join(self.command(*command) for command in commands(text))

    def transcript(self, text):
        before, *typed = re.split(r"(?m)^\$ ", text)
        assert typed and not before, "a `console` block starts with `$ `"
        for command, _, shown in (entry.partition("\n") for entry in typed):
            output = self.script(command)
            # What the other commands print depends on the log. A rule's line number may move.
            if command.startswith("toolgate check"):
                assert re.sub(r":\d+", "", shown) in re.sub(r":\d+", "", output), f"it prints:\n{output}"

    def command(self, words, target=None):
        name = " ".join(check_against_help(words))
        if any(f"{name} ".startswith(f"{own} ") for own in NOT_RUN) or re.search("--gateway|--config", str(words)):
            return ""
        if name == "init":
            return printed(*words)
        stand_ins = self.stand_ins
        if name == "keys revoke":
            stand_ins = {"ID": re.search(r"\b[0-9A-Z]{12}\b", self.gateway.output("keys", "list"))[0]}
        self.make_files(words)
        output = self.gateway.output(*(stand_ins.get(word, word) for word in words))
        if target:
            self.gateway.write(pathlib.Path(target).name, output)
        return output

    @functools.cached_property
    def stand_ins(self):
        """Records a session of three requests for the commands to read, and gives its ids."""
        examples = blocks((ROOT / "docs/profiles.md").read_text())
        self.gateway.write("profile.toml", next(text for _, language, text in examples if language == "toml"))
        self.gateway.start(policies=["builtin:baseline"], settings='profiles = ["profile.toml"]\naudit.capture = true')
        self.provider.says([bash("touch denied-1")], [bash("touch denied-2")], [Text("Done.")])
        Agent(self.gateway, apis.ANTHROPIC).step("go")
        verdict = self.gateway.finish().events("verdict")[0]
        return {SAMPLE_REFERENCE: verdict["ref"], "ID": verdict["id"], "SESSION": verdict["session"], "N": "3"}

    def inline(self, text):
        """Gives each command in inline code, once it has passed."""
        for code in re.findall(r"`([^`]+)`", prose(text)):
            # Prose often leaves the program's name out, as in `audit verify`.
            named = re.fullmatch(r"(toolgate\s)?(([a-z-]+)(\s[^=]*\S)?)", code)
            if not named or not (named[1] or (named[4] and named[3] in subcommands())):
                continue
            words = shlex.split(named[2])
            arguments = words[len(check_against_help(words)) :]
            # Without arguments it may be just the command's name, and with brackets or dots it is a synopsis.
            if named[1] and arguments and not re.search(r"[\[…]", code):
                self.command(words)
            yield code


def anchors(page):
    """As GitHub makes them."""
    slugs = []
    for heading in re.findall(r"(?m)^#+ (.+)$", prose(page.read_text())):
        slugs.append(re.sub(r"\]\([^)]*\)|[^\w -]", "", heading.lower()).replace(" ", "-"))
    return slugs + [f"{slug}-{repeat}" for slug in slugs for repeat in range(1, slugs.count(slug))]


def links(page):
    """The file and the anchor of each relative link."""
    text = re.sub(r"`[^`]+`", "code", prose(page.read_text()))
    targets = re.findall(r'(?m)(?:\]\(|^\[[^]]+\]: |(?:src|href)=")([^\s)"]+)', text)
    return [
        ((page.parent / urllib.parse.unquote(url.path)).resolve() if url.path else page, url.fragment)
        for url in map(urllib.parse.urlsplit, targets)
        if not url.scheme
    ]


def broken_links(page):
    return [
        (path.name, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


@pytest.fixture
def reader(gateway, provider):
    return Reader(gateway, provider)


@pytest.mark.parametrize(
    ("page", "language", "text"),
    [
        pytest.param(page, language, text, id=f"{name_of(page)}:{line}")
        for page in PAGES
        for line, language, text in blocks(page.read_text())
        if language != "text"
    ],
)
def test_an_example_works(reader, page, language, text):
    reader.follow(language, text, page)


def test_the_commands_in_the_prose_work(reader):
    followed = [code for page in PAGES for code in reader.inline(page.read_text())]
    assert {"toolgate init", "audit verify"} <= set(followed)


def test_no_block_escapes_by_being_unclosed_or_only_indented():
    stray = r"(?m)^[ >]*(?:```|~~~).*|(?<=\n\n)(?: {4}|\t).+"
    assert [(name_of(page), line) for page in PAGES for line in re.findall(stray, prose(page.read_text()))] == []


def test_every_relative_link_leads_somewhere():
    assert [(name_of(page), link) for page in PAGES for link in broken_links(page)] == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0]]
    for page in reached:
        reached += {path for path, _ in links(page) if path.suffix == ".md" and path.exists()} - set(reached)
    assert set(PAGES) - set(reached) == set()


RULE = '[[rules]]\nmatch = ["Bash(make)"]\neffect = "deny"\n'


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("", "output", "no check for the language"),
        ("bash", "ls", "no check for the language"),
        ("json", "{,}", "Expecting property name"),
        ("yaml", "a: [", "while parsing"),
        ("python", "def", "invalid syntax"),
        ("toml", "a = 1\na = 2", "Cannot overwrite"),
        ("toml", 'mode = "enforced"', "unknown value"),
        ("toml", 'moode = "enforce"', "invalid type"),
        ("toml", RULE + "reasn = 'no'", "unknown key"),
        ("toml", RULE + 'examples.match = ["ls"]', "1 failed"),
        ("toml", RULE.replace("Bash", "Bsh"), "Bsh"),
        ("toml", 'name = "mine"\ntools = [{ kind = "shel", names = ["do"] }]', "unknown value"),
        ("toml", "model = { input = -1 }", "zero or more"),
        ("sh", "if true; then", "syntax error"),
        ("sh", "cd app && A=1 toolgate audit verfy | cat", "no subcommand verfy"),
        ("sh", "toolgate run --no -- agent", "no flag --no"),
        ("sh", "toolgate audit search --since sometime", "invalid value"),
        ("console", "$ toolgate check ls\ndeny", "it prints"),
    ],
)
def test_a_faulty_example_is_found(reader, language, text, complaint):
    [(_, language, text)] = blocks("1. A step.\n\n" + textwrap.indent(f"```{language}\n{text}\n```\n", "   "))
    with pytest.raises((AssertionError, SyntaxError, ValueError, yaml.YAMLError), match=complaint):
        reader.follow(language, text)


@pytest.mark.parametrize("code", ["toolgate verify", "audit verify --quick", "toolgate purge --unused-for ever"])
def test_a_faulty_command_in_the_prose_is_found(reader, code):
    with pytest.raises(AssertionError, match=code.split()[-1]):
        list(reader.inline(f"Run `{code}`."))


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# It's `so`\n[a](#its-so) [b](page.md#other) ![c](gone.png) [d](https://example.com/gone)\n")
    assert broken_links(page) == [("page.md", "other"), ("gone.png", "")]
