"""`builtin:secrets`. Every key here is made up, and put together so that no scanner takes it for real."""

import base64
import json
import random
import re

import pytest

from harness.exchange import send
from harness.gateway import KEYS, ROOT, hook
from harness.script import Raw, Text, Think, bash

PLACEHOLDER = r"\[REDACTED:[\w-]+:[0-9a-f]+\]"
FILL = "aB3dE5gH7j" * 12
TOKEN = "ghp_" + FILL[:36]
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
KEY = "\n".join([BEGIN, FILL[:64], FILL[1:65], "aB3d==", END])
# The text before a secret, the secret, and the text after it.
FOUND = [
    ("token=", TOKEN, "\n"), ("a\\n", "sk-" + FILL[:48], '"'), ("(", "sk-ant-api03-" + FILL[:90], ")"), ("'", "sk-proj-" + FILL[:60] + "_a", "'"),
    ("id: ", "AKIA" + FILL[:16].upper(), ","), ("aws_secret_access_key = ", FILL[:39] + "/", "\n"), ("?key=", "AIza" + FILL[:35], "&a"),
    ("", "github_pat_" + FILL[:22] + "_" + FILL[:59], ""), ("é ", "xoxb-" + "1234567890-" + FILL[:24], " é"), ("", "sk_live_" + FILL[:24], "."),
    ("", "glpat-" + FILL[:20], ""), ("_authToken=", "npm_" + FILL[:36], ""), ("", "hf_" + FILL[:34], ""), ("Bearer ", f"eyJ{FILL[:20]}.eyJ{FILL[:30]}.{FILL[:43]}", ""),
    ("postgres://app:", "p@ss:w0rd!", "@db.example:5432/shop"), ("redis://:", "hunter2", "@localhost"),
    ("smtp://bob@example.com:", "2024#Winter", "@smtp.example.com"), ("mysql://a:", "$uperSecret", "@shard"), ("https://ci:", TOKEN, "@example.com/a@b"),
    ("before\n", KEY, "\nafter"), ('{"key": "', json.dumps(KEY)[1:-1], '\\n", "a": 1}'), ("", KEY.replace("\n", "\r\n"), ""),
    ("1\t", "\n2\t".join(KEY.split("\n")), "\n3\tafter"), ("-", KEY.replace("\n", "\n-"), "\n+after"), ("", "\n".join(KEY.split("\n")[:3]), "\n[cut short]"),
]  # fmt: skip
LEFT = [
    "nginxapp-deployment", "network_test_connectiontimeout", "task-ant-colony-optimization-solver", "docker://alpine:3.18@sha256:01",
    "login('http://localhost:3000','bob@example.com')", "jdbc:sqlserver://db:1433;user=me@srv",
    "task-" + FILL[:40], "commit " + "0123abcd" * 5, "123e4567-e89b-12d3-a456-426614174000", "https://example.com:8080/a@b", "git@example.com:a/b.git",
    "postgres://app:${PASSWORD}@db", "http://a:8080?to=b@c", "ssh://git@example.com:22", f'a = "{BEGIN}"\nb = "{END}"', "sk-learn-is-a-library-for-models",
    "-----BEGIN PUBLIC KEY-----\n" + FILL[:64], "data:image/png;base64," + FILL * 9 + "/AIza" + FILL,
]  # fmt: skip


@pytest.fixture
def sent(gateway, provider):
    """What the provider gets for a body."""

    def sent(body, path="/anthropic/v1/messages/count_tokens"):
        provider.says(Raw(b"{}", content_type="application/json"))
        assert send(gateway.port, path, body).status == 200
        return provider.requests[-1].body

    return sent


def as_prompts(sent, texts):
    return [
        message["content"]
        for message in sent({"messages": [{"role": "user", "content": text} for text in texts]})["messages"]
    ]


def test_each_secret_is_replaced_and_the_rest_of_the_text_stays(gateway, sent):
    gateway.start(policies=["builtin:secrets"])
    redacted = as_prompts(sent, ["".join(case) for case in FOUND])
    assert [re.sub(PLACEHOLDER, "X", text) for text in redacted] == [f"{before}X{after}" for before, _, after in FOUND]
    assert as_prompts(sent, LEFT + redacted) == LEFT + redacted


def test_a_secret_has_one_placeholder_wherever_it_stands_and_others_have_theirs(gateway, sent):
    gateway.start(policies=["builtin:secrets"])
    chance = random.Random(1)
    tokens = ["ghp_" + base64.b32encode(chance.randbytes(25)).decode() for _ in range(50)]
    texts = [
        "".join(chance.choice([" ", "\n", '"', "é", "\\", "="]) + token for token in chance.choices(tokens, k=5))
        for _ in range(100)
    ]
    placeholders = dict(zip(tokens, as_prompts(sent, tokens), strict=True))
    assert as_prompts(sent, texts) == [
        re.sub("ghp_[A-Z2-7]+", lambda token: placeholders[token[0]], text) for text in texts
    ]
    assert len(set(placeholders.values())) == 50


def test_prompts_and_results_are_redacted_alike_in_every_request_and_the_models_own_words_never(
    gateway, provider, agent
):
    gateway.start(policies=["builtin:secrets"])
    own = "ghp_" + FILL[1:37]
    agent.execute = lambda call: f"KEY={TOKEN} and more"
    provider.says(
        [Think("One."), Text(f"Such as {own}."), bash("touch denied-1"), bash("env")], [Text("Done.")], [Text("Still.")]
    )
    agent.turn(f"use {TOKEN}")
    gateway.restart()
    agent.step("more")
    last = provider.requests[-1]
    assert last.results[1] == f"KEY={last.entries[0].text[4:]} and more" and own.encode() in last.raw
    assert not any(TOKEN.encode() in request.raw for request in provider.requests)
    assert gateway.events("redaction")[0]["placeholders"] == [last.entries[0].text[4:]] and TOKEN not in gateway.output(
        "audit", "export"
    )


def test_side_fields_are_redacted_and_a_request_without_secrets_keeps_its_bytes(gateway, provider, sent):
    gateway.start(policies=["builtin:secrets"])
    bodies = {
        "/anthropic/v1/messages/count_tokens": {
            "system": TOKEN,
            "messages": [],
            "dsh_session_log": {"events": [{TOKEN: TOKEN}]},
        },
        "/openai/v1/responses/input_tokens": {"input": TOKEN, "instructions": TOKEN},
        "/gemini/v1beta/models/m:countTokens": {
            "generateContentRequest": {"contents": {"parts": {"text": TOKEN}}, "systemInstruction": TOKEN}
        },
    }
    for path, body in bodies.items():
        assert (
            re.sub(PLACEHOLDER, TOKEN, text := json.dumps(sent(body, path))) == json.dumps(body) and TOKEN not in text
        )
    sent(b'{"messages" : [ {"role":"user","content":"\\u00e9"} ]}')
    assert provider.requests[-1].raw == b'{"messages" : [ {"role":"user","content":"\\u00e9"} ]}'


def test_the_baseline_redacts_and_one_override_turns_that_off(gateway, sent):
    def counted(**configuration):
        return int(re.search(r"Rules: (\d+)", gateway.configure(**configuration).output("check"))[1])

    both = ["builtin:secrets", "builtin:baseline"]
    gateway.start(policies=["builtin:baseline"])
    assert as_prompts(sent, [TOKEN]) != [TOKEN]
    assert counted(policies=["builtin:baseline"]) == counted(policies=both) == counted(policies=both[::-1])
    commands = [f"git commit -m {TOKEN}", "echo '[REDACTED:jwt:0123abcd]' > a"]
    gateway.configure(policies=both, settings='overrides.write-placeholder = "ask"')
    assert [own["effect"] for own in gateway.check(*commands)] == ["ask", "ask"]
    for how, events in [("off", 1), ("observe", 2)]:
        gateway.configure(policies=both, settings=f'overrides.redact-secrets = "{how}"')
        other = TOKEN.replace("aB3", how[:3])
        assert as_prompts(sent, [other]) == [other] and len(gateway.events("redaction")) == events
        assert [own["effect"] for own in gateway.check(*commands)] == ["allow", "allow"]
    assert (
        'use "off"' in gateway.configure(policies=both, settings='overrides.redact-secrets = "ask"').run("check").stderr
    )
    assert "0 failed" in gateway.configure().output("policy", "test", "builtin:secrets")


def test_the_log_is_masked_also_with_redaction_off(gateway, provider, agent):
    gateway.start(policies=["builtin:baseline"], settings='overrides.redact-secrets = "off"')
    provider.says([bash(f"echo {TOKEN}")])
    assert agent.step("go").commands == [f"echo {TOKEN}"] and TOKEN not in gateway.output("audit", "export")


def test_a_baseline_for_some_callers_redacts_for_those(gateway, provider):
    gateway.start(settings=KEYS, policies=[{"file": "builtin:baseline", "groups": ["a"]}])
    outsider = {"x-toolgate-key": gateway.key("bob")}
    callers = [
        {"x-toolgate-key": gateway.key("ann", "--group", "a")},
        outsider | {"x-toolgate-pack": "baseline"},
        outsider,
    ]
    for headers in callers:
        provider.says(Raw(b"{}", content_type="application/json"))
        assert send(gateway.port, "/openai/v1/responses/input_tokens", {"input": TOKEN}, headers).status == 200
    assert [TOKEN.encode() in request.raw for request in provider.requests] == [False, False, True]


def test_embeddings_and_the_text_of_uploads_are_redacted_and_binary_files_stay(gateway, provider):
    def passed(path, body, **headers):
        provider.says(Raw(b"{}", content_type="application/json"))
        assert (
            send(gateway.port, path, body, {name.replace("_", "-"): own for name, own in headers.items()}).status == 200
        )
        return re.sub(PLACEHOLDER.encode(), b"X", provider.requests[-1].raw)

    def form(*files):
        head = b'--edge\r\ncontent-disposition: form-data; name="file"; filename="%s"\r\n\r\n'
        return b"".join(head % name + text + b"\r\n" for name, text in files) + b"--edge--\r\n"

    gateway.start(policies=["builtin:baseline"], settings="limits.request_mib = 1")
    token, image = TOKEN.encode(), b"\x89PNG\r\n\0" + TOKEN.encode()
    assert passed("/openai/v1/embeddings", {"input": [f"a\n{KEY}", "b"]}) == b'{"input": ["a\\nX", "b"]}'
    assert passed("/gemini/v1beta/models/m:embedContent", {"text": TOKEN}) == b'{"text": "X"}'
    assert passed("/openai/v1/embeddings", b'{"input" : "\\u00e9"}') == b'{"input" : "\\u00e9"}'
    files = [(b"a.txt", b"caf\xe9 %s."), (b".env", b"PORT=3000\npassword = %s"), (b"a.jsonl", b'{"a": "%s"}\n{}\n')]
    secrets = [token, b"tr0ub4dor", json.dumps(KEY)[1:-1].encode()]
    sent = form(*((name, text % own) for (name, text), own in zip(files, secrets, strict=True)), (b"a.png", image))
    for path in ["/openai/v1/files", "/anthropic/v1/files", "/gemini/upload/v1beta/files"]:
        got = passed(path, sent, content_type="multipart/form-data; boundary=edge")
        assert got == form(*((name, text % b"X") for name, text in files), (b"a.png", image))
    resumed = {"content_type": "text/plain", "x_goog_upload_command": "upload, finalize"}
    assert passed("/gemini/upload/v1beta/files?upload_id=1", b"a " + token, **resumed) == b"a X" + b"*" * 8
    assert len(provider.requests[-1].raw) == 2 + len(token)
    assert passed("/gemini/upload/v1beta/files", image * 30_000, content_type="image/png") == image * 30_000
    assert send(gateway.port, "/gemini/upload/v1beta/files", (token + b" ") * 30_000).status == 413
    assert gateway.events("redaction") and TOKEN not in gateway.output("audit", "export")


def test_users_add_shapes_and_exceptions_and_a_change_applies_at_once(gateway, sent):
    texts = ["pin: 1234", TOKEN]
    gateway.start(policies=["builtin:secrets"])
    assert as_prompts(sent, texts)[0] == texts[0]
    gateway.configure(
        "secret_exceptions = ['^ghp_aB3']\n[[secrets]]\nid = 'pin'\nmatch = 'pin: (\\d+)'", policies=["builtin:secrets"]
    )
    pin, token = as_prompts(sent, texts)
    assert re.fullmatch(r"pin: \[REDACTED:pin:\w{4}\]", pin) and token == TOKEN
    assert "unclosed group" in gateway.configure("secret_exceptions = ['(']").run("check").stderr


def test_observe_mode_records_a_secret_and_leaves_it(gateway, sent):
    gateway.start(policies=["builtin:secrets"], settings='mode = "observe"')
    assert as_prompts(sent, [TOKEN]) == as_prompts(sent, [TOKEN]) == [TOKEN] and len(gateway.events("redaction")) == 1


def test_a_secret_in_the_reason_for_a_halt_stays_home(gateway, provider, agent):
    gateway.start(policy=hook(f"echo {TOKEN} >&2; exit 49"), policies=["builtin:secrets"])
    provider.says([bash("ls")], [Text("Oh.")])
    agent.step("go"), agent.step("more")
    assert TOKEN.encode() not in provider.requests[-1].raw


def test_a_secret_in_a_persons_reason_stays_home(gateway, provider, agent):
    gateway.start(policies=["builtin:secrets"])
    provider.says([bash("touch asked-1")], [Text("Oh.")])
    exchange = agent.begin("go")
    gateway.answer("deny", "--reason", f"use {TOKEN}")
    shown = agent.finish(exchange).text
    assert "use [" in shown and TOKEN not in shown and TOKEN.encode() not in provider.requests[-1].raw


def test_no_built_in_shape_has_a_unicode_word_boundary():
    """With one, the search for all shapes is far slower in any text that is not ASCII."""
    shapes = (ROOT / "policies/secrets.toml").read_text()
    assert r"(?-u:\b)" in shapes and not re.findall(r"(?<!\(\?-u:)\\[bB]", shapes)
