"""Every dependency can be used under a permissive licence."""

import json
import re
import subprocess

import pytest

from harness.gateway import ROOT

PERMISSIVE = {
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Unicode-DFS-2016",
    "Zlib",
}

EXCEPTIONS = {
    # `dirs` brings it. The licence binds only that crate's own files, which are used unchanged.
    ("option-ext", "MPL-2.0"),
    # They are dedicated to the public domain, with no word on patents.
    ("notify", "CC0-1.0"),
    # The reader of AWS's profiles brings it, and it runs only during the build.
    ("tiny-keccak", "CC0-1.0"),
}


def is_permissive(expression):
    """Reads an SPDX expression. Older crates write `/` for OR."""
    words = re.findall(r"[()]|[^\s()]+", expression.replace("/", " OR "))

    def take(word):
        return words[:1] == [word] and words.pop(0)

    def any_of():
        results = [all_of()]
        while take("OR"):
            results.append(all_of())
        return any(results)

    def all_of():
        results = [single()]
        while take("AND"):
            results.append(single())
        return all(results)

    def single():
        if take("("):
            result = any_of()
            return bool(take(")")) and result
        name = words.pop(0) if words else None
        # LLVM's exception only grants more. Any other has to be read first.
        return (not take("WITH") or bool(take("LLVM-exception"))) and name in PERMISSIVE

    return any_of() and not words


def dependencies():
    # With every platform's crates, cargo would download those that no build here has needed.
    command = ["cargo", "metadata", "--locked", "--format-version", "1", "--filter-platform", "host-tuple"]
    metadata = json.loads(subprocess.check_output(command, cwd=ROOT))
    return {(crate["name"], crate["license"] or "") for crate in metadata["packages"] if crate["source"]}


def test_every_dependency_has_a_permissive_licence_or_is_a_named_exception():
    crates = dependencies()
    assert ("tokio", "MIT") in crates
    assert {(name, licence) for name, licence in crates if not is_permissive(licence)} == EXCEPTIONS


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("GPL-3.0-only OR MIT", True),
        ("Unlicense/MIT", True),
        ("(MIT OR GPL-3.0-only) AND Unicode-3.0", True),
        ("MIT OR ISC AND GPL-3.0-only", True),
        ("Apache-2.0 WITH LLVM-exception", True),
        ("(MIT OR ISC) AND GPL-3.0-only", False),
        ("MIT AND MPL-2.0", False),
        ("Apache-2.0 WITH Commons-Clause", False),
        ("MIT for research only", False),
        ("(MIT", False),
        ("", False),
    ],
)
def test_a_licence_expression_is_read_as_spdx_means_it(expression, expected):
    assert is_permissive(expression) is expected
