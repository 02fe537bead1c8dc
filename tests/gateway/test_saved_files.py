"""Files as people save and type them give the same result as clean ones, or a message that names the cause."""

import pytest
import trustme

from harness.gateway import hook
from harness.script import bash

BOM = b"\xef\xbb\xbf"


def test_a_hook_of_several_lines_works_with_crlf(judged):
    policy = '[[hooks]]\nevent = "PreToolUse"\ncommand = """\nif grep -q prod; then\n  exit 2\nfi\n"""\n'
    assert [judged(policy.replace("\n", "\r\n"), bash(command))["effect"] for command in ["ls", "ls prod"]] == [
        "allow",
        "deny",
    ]


def test_a_script_with_crlf_is_named_as_the_cause(gateway, judged):
    gateway.write("guard.sh", "#!/bin/sh\r\nexit 0\r\n")
    assert "CRLF" in judged(hook("./guard.sh"))["reason"]


def test_pem_files_may_start_with_a_byte_order_mark(gateway):
    issued = trustme.CA().issue_cert("localhost")
    for name, blob in [("cert.pem", issued.cert_chain_pems[0]), ("key.pem", issued.private_key_pem)]:
        (gateway.folder / name).write_bytes(BOM + blob.bytes().replace(b"\n", b"\r\n"))
    gateway.start(settings='extra_ca = "cert.pem"\n[tls]\ncertificate = "cert.pem"\nkey = "key.pem"')
    assert "https://" in gateway.log.text


def test_the_sections_of_an_agents_file_count_in_any_letter_case(gateway):
    hooks = {"PreToolUse": [{"hooks": [{"command": "true"}]}]}
    settings = gateway.write("settings.json", {"Permissions": {"deny": ["Bash(ls)"]}, "HOOKS": hooks})
    assert "Rules: 1. Hooks: 1." in gateway.configure(policy="", policies=[settings]).output("check")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", 'default = "ask"'.encode("utf-16"), "save it as UTF-8"),
        ("a.toml", hook("true", matcher="Edit|Bahs").encode(), "did you mean `Bash`?"),
        ("a.json", b'{"hooks": {"PreToolUse": [{"matcher": "bash", "command": "true"}]}}', "did you mean `Bash`?"),
        ("a.json", b'{"hooks": {"PreToolUse": [{"command": "true", "timeout": "3"}]}}', "expected a number"),
        ("a.json", b'{"hooks": {},\n}', "remove the comma"),
        ("a.json", b'{\n// none yet\n"hooks": {}}', "no comments"),
        ("a.json", b"", "empty"),
    ],
)
def test_a_slip_is_named(gateway, name, text, cause):
    (gateway.folder / name).write_bytes(text)
    assert cause in gateway.configure(policies=[name]).run("check").stderr
