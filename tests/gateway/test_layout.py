"""Imports point one way, between folders and inside them, and the folders without I/O stay so."""

import collections
import graphlib
import re

import pytest

from harness.gateway import ROOT

SOURCE = ROOT / "gateway"
UPPER_LAYERS = {"cli": 7, "server": 6, "slack": 5, "proxy": 4, "admin": 4, "replay": 3, "gate": 2, "engine": 1}
FOLDERS = sorted(folder.name for folder in SOURCE.iterdir() if folder.is_dir())
WITHOUT_IO = ["cache", "event", "json", "policy", "wire", "agents", "conversation"]
# An interpreter follows a grammar, in which commands hold words and words hold commands.
RECURSIVE = [("policy", "shell"), ("policy", "script"), ("policy", "windows"), ("policy", "code")]


def code(path):
    """A file without its tests, comments and strings."""
    text = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", path.read_text())[0]
    return re.sub(r"""//.*|r#"[\s\S]*?"#|'(?:\\.|[^\\'])'|"(?:\\[\s\S]|[^\\"])*\"""", "", text)


def module(path):
    parts = path.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] == "mod" else parts


MODULES = {
    module(path): code(path)
    for path in SOURCE.rglob("*.rs")
    if path.parent != SOURCE and not re.search(r"tests?$|^against_", path.stem)
}


def expand(tree):
    """`a::{b, c::{d}}` as `a::b` and `a::c::d`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
        tree = tree[: group.start()] + ",".join(items) + tree[group.end() :]
    return [tuple(item.split(" as ")[0].strip().split("::")) for item in tree.split(",")]


def absolute(here, path):
    if path[0] == "crate":
        return path[1:]
    while path and path[0] in ("super", "self"):
        here, path = (here[:-1] if path[0] == "super" else here), path[1:]
    return here + path


def paths(here, pattern):
    return [absolute(here, path) for tree in re.findall(pattern, MODULES[here]) for path in expand(tree)]


EXPORTS = {(*here, path[-1]): path for here in MODULES for path in paths(here, r"pub(?:\(\w+\))? use ([^;]+);")}


def home(path):
    """The file that defines what a path names."""
    length = max(n for n in range(len(path) + 1) if n == 0 or path[:n] in MODULES)
    exported = EXPORTS.get(path[: length + 1], path)
    return path[:length] if exported[: length + 1] == path[: length + 1] else home(exported)


def imports(here):
    children = [name[-1] for name in MODULES if name[:-1] == here]
    starts = "|".join(["crate", "super", "self", *children])
    private = re.sub(r"pub(?:\(\w+\))? use [^;]+;", "", MODULES[here])
    trees = re.findall(rf"\buse ((?:{starts})::[^;]+);", private)
    trees += re.findall(rf"(?<![:\w])(?:{starts})(?:::\w+)+", re.sub(r"\buse [^;]+;", "", private))
    return {home(absolute(here, path)) for tree in trees for path in expand(tree)} - {here, ()}


IMPORTS = {here: imports(here) for here in MODULES}


def graph(folder):
    """What each file and folder in a folder takes from the others there. Its `mod.rs` is one of them."""
    edges = collections.defaultdict(set)
    for user, useds in IMPORTS.items():
        for used in useds:
            if user[: len(folder)] == used[: len(folder)] == folder:
                ends = [(*name, "mod")[len(folder)] for name in (user, used)]
                edges[ends[0]] |= {ends[1]} - {ends[0]}
    return edges


def source(folder):
    return "".join(text for name, text in MODULES.items() if name[0] == folder)


def test_imports_point_down_and_form_no_cycle():
    edges = graph(())
    assert "gate" in edges["proxy"]
    assert [(a, b) for a in edges for b in edges[a] if UPPER_LAYERS.get(b, -1) >= UPPER_LAYERS.get(a, 0)] == []
    graphlib.TopologicalSorter(edges).prepare()


@pytest.mark.parametrize("folder", sorted({name[:-1] for name in MODULES} - {(), *RECURSIVE}), ids="/".join)
def test_the_files_of_a_folder_form_no_cycle(folder):
    graphlib.TopologicalSorter(graph(folder)).prepare()


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_methods_of_a_type_are_in_its_file(folder):
    elsewhere = [
        f"{name} in {'/'.join(here)}"
        for here, text in MODULES.items()
        if here[0] == folder and here[:2] not in RECURSIVE
        for name in re.findall(r"^impl(?![^{]*\sfor\s)(?:<[^{]*?>)? (?:dyn )?(\w+)(?:<[^{]*>)? \{", text, re.MULTILINE)
        if not re.search(rf"\b(?:struct|enum|trait) {name}\b", text)
    ]
    assert elsewhere == []


def test_the_pipeline_calls_every_phase():
    phases = {"admit", "restore", "provenance", "review", "check_loops", "forward", "judge", "record", "reply"}
    assert graph(("gate",))["pipeline"] >= phases


@pytest.mark.parametrize("folder", WITHOUT_IO)
def test_the_logic_does_no_io(folder):
    # serde_json fills a buffer in memory through the trait `Write`.
    text = source(folder).replace("use std::io::{Result as IoResult, Write};", "")
    assert re.findall(r"tokio|hyper|std::(?:fs|net|process|env|io)\b", text) == []
    assert graph(())[folder] <= {*WITHOUT_IO, "templates"}


def test_the_gate_knows_no_api_by_name():
    assert re.findall(r"\b(?:ANTHROPIC|CHAT|RESPONSES|GEMINI)\b", source("gate")) == []
