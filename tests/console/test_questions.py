"""Seeing and answering questions in a real browser."""

import re
import shlex
import urllib.parse

import pytest
from playwright.sync_api import expect

from harness import apis
from harness.client import Agent
from harness.gateway import KEYS, POLICY, REWRITE, hook
from harness.script import Call, Raw, Text, bash

CONFIRM = "Control+Enter"
ASK_ALL = 'default = "ask"\n' + POLICY
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'><h1>"


def ask(gateway, *pieces, session="session-1"):
    agent = Agent(gateway, apis.ANTHROPIC, session=session)
    gateway.provider.says(list(pieces))
    exchange = agent.begin(f"go {gateway.questions_seen}")
    return agent, exchange, gateway.next_question()


def ready(page, id):
    card = page.locator(f"#q-{id}")
    expect(card.get_by_role("button", name="Allow once")).to_be_enabled()
    return card


@pytest.mark.parametrize("by_keyboard", [False, True])
@pytest.mark.parametrize(
    ("button", "keys", "released", "told", "ending"),
    [
        ("Allow once", "a", 1, "Allowed Bash", "Allowed once by local (console)."),
        ("Allow for this session", "s", 1, "Allowed Bash", "Allowed for the session by local (console)."),
        ("Always allow", "w", 1, "Allowed Bash", "Allowed always by local (console)."),
        ("Deny", "rnot as is", 0, "a person said no: not as is", "Denied by local (console): not as is."),
        ("Stop the turn", "x", 0, "Halted Bash: a person stopped", "The turn was stopped by local (console)."),
    ],
)
def test_a_question_arrives_and_is_answered(
    gateway, provider, page, sign_in, by_keyboard, button, keys, released, told, ending
):
    sign_in()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    agent, exchange, id = ask(gateway, Text("I need a file."), bash("ls && touch asked-1; pwd"))
    provider.says([Text("Very well.")])
    card = ready(page, id)
    expect(page).to_have_title(re.compile(r"^\(1\) Questions"))
    expect(card.locator("mark")).to_have_text("touch asked-1")
    for fact in [
        "local in /home/dev/app",
        "I need a file.",
        "need a yes",
        "ask-first",
        "exactly touch asked-1",
        " left",
    ]:
        expect(card).to_contain_text(fact)
    if by_keyboard:
        page.keyboard.type(keys)
        page.keyboard.press(CONFIRM)
    else:
        card.get_by_role("textbox").fill(keys[1:])
        card.get_by_role("button", name=button).click()
    reply = agent.finish(exchange)
    assert len(reply.calls) == released and told in reply.text and ("Very well." in reply.text) == (button == "Deny")
    assert len(gateway.events("grant")) == (keys == "s")
    expect(card.locator(".ending")).to_have_text(ending)
    expect(page).to_have_title(re.compile("^Questions"))


@pytest.mark.parametrize("width", [1200, 390])
def test_nothing_moves_when_questions_come_and_go_and_an_answer_from_elsewhere_says_whose(
    gateway, page, sign_in, width
):
    page.set_viewport_size({"width": width, "height": 1400})
    sign_in()
    first, second = (ask(gateway, bash(f"touch asked-{n}"))[2] for n in range(2))
    button = ready(page, second).get_by_role("button", name="Allow once")
    button.hover()
    place = button.bounding_box()
    ready(page, ask(gateway, bash("touch asked-3"))[2])
    gateway.output("approvals", "allow", first)
    expect(page.locator(f"#q-{first} .ending")).to_have_text("Allowed once by local (admin token).")
    assert button.bounding_box() == place
    page.get_by_role("button", name="Clear answered").click()
    expect(page.locator(".question")).to_have_count(2)


def test_j_and_k_choose_the_question_that_a_key_answers(gateway, page, sign_in):
    sign_in()
    ids = [ask(gateway, bash(f"touch asked-{n}"))[2] for n in range(3)]
    for id in ids:
        ready(page, id)
    page.keyboard.type("jjka")
    page.keyboard.press(CONFIRM)
    expect(page.locator(".answered")).to_have_id(f"q-{ids[1]}")
    assert [question["id"] for question in gateway.questions()] == [ids[0], ids[2]]


def test_the_link_in_a_notice_signs_nobody_in_and_leads_to_its_question(gateway, page):
    agent, exchange, id = ask(gateway.start(), bash("touch asked-1"))
    link = exchange.seen.wait_for(r"http://\S+")
    assert page.goto(link).status == 401 and "asked-1" not in page.content() and page.context.cookies() == []
    page.goto(gateway.output("console", "--print"))
    page.goto(link)
    ready(page, id).get_by_role("button", name="Allow once").click()
    assert agent.finish(exchange).commands == ["touch asked-1"]
    page.reload()
    expect(page.locator("#ending")).to_have_text("Allowed once by local (console).")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in to toolgate")


def test_an_edit_is_a_diff_an_address_is_whole_and_a_rewrite_is_what_is_shown(gateway, page, sign_in):
    sign_in(policy=ASK_ALL + hook(REWRITE))
    edit = Call(
        "Edit", {"file_path": "a.py", "old_string": "one\ntwo\n", "new_string": "one\n2\n", "replace_all": True}
    )
    card = ready(page, ask(gateway, edit)[2])
    assert [card.locator(part).all_inner_texts() for part in ["del", "ins", "figcaption"]] == [
        ["-two\n"],
        ["+2\n"],
        ["/home/dev/app/a.py"],
    ]
    expect(card.locator(".field")).to_have_text("replace_all true")
    card = ready(page, ask(gateway, Call("WebFetch", {"url": "https://a.example/b?c=d"}))[2])
    expect(card.locator("figure .code")).to_have_text("https://a.example/b?c=d")
    expect(card).to_contain_text("Fetching anything from a.example")
    card = ready(page, ask(gateway, bash("touch draft-1"))[2])
    assert card.locator("figure").inner_text() == "touch final-1" and "A hook has rewritten" in card.inner_text()


def test_hostile_text_stays_text_on_every_page(gateway, page, sign_in):
    sign_in(policy=ASK_ALL)
    hidden = "\u202e\u200b\x1b[2K\u2066\U000e0041\ufe0f\u00a0"
    calls = [bash(f"echo '{MARKUP.replace(chr(39), '')}{hidden}'", description=MARKUP), Call(MARKUP, {MARKUP: hidden})]
    agent, exchange, id = ask(gateway, Text(MARKUP + hidden), *calls, session=MARKUP)
    expect(ready(page, id).locator("figure .escape").first).to_have_text(r"\u{202e}\u{200b}\u{1b}")

    def check():
        text = page.locator("main").text_content()
        assert "<img src=x" in text and not set(text) & set(hidden) - set("[2K")
        assert page.locator("main :is(img, script)").count() == 0 and page.locator("h1").count() == 1

    check()
    ready(page, id).get_by_role("button", name="Allow for this session").click()
    gateway.answer("deny", "--reason", MARKUP)
    agent.finish(exchange)
    for path in [
        "/activity",
        f"/activity/{id}",
        "/policy?call=" + urllib.parse.quote(shlex.join(["echo", MARKUP])),
        "/sessions",
    ]:
        page.goto(gateway.admin_url + path)
        check()
    page.locator("a.whole").click()
    check()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped by local")).to_be_visible()


@pytest.mark.parametrize("padding", [" " * 20_000, "\n" * 5000, "\necho fine" * 3000, " x" * 50_000], ids=range(4))
def test_a_long_command_cannot_hide_its_end_or_what_matched(gateway, page, sign_in, padding):
    sign_in()
    card = ready(page, ask(gateway, bash(f"echo{padding}\ntouch asked-1\necho{padding}\necho THE END{' ' * 9000}"))[2])
    expect(card.locator("mark")).to_be_in_viewport()
    expect(card.locator("footer")).to_be_in_viewport()
    assert "echo THE END" in card.locator("figure").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_notification_comes_once_it_is_asked_for(gateway, page, sign_in):
    page.add_init_script(
        """window.Notification = class { static permission = "granted"; static requestPermission = async () => "granted";
        constructor(title) { document.body.dataset.notified = title } }; document.hasFocus = () => false"""
    )
    sign_in()
    ready(page, ask(gateway, bash("touch asked-1"))[2])
    assert page.locator("body").get_attribute("data-notified") is None
    page.get_by_role("button", name="Notify me").click()
    ask(gateway, bash("touch asked-2"))
    expect(page.locator("body")).to_have_attribute("data-notified", re.compile("waits for your answer"))


def test_many_tabs_all_stay_live(gateway, page, sign_in):
    sign_in()
    tabs = [page.context.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto(gateway.admin_url + "/sessions")
    page.close()
    ask(gateway, bash("touch asked-1"))
    for tab in tabs:
        expect(tab).to_have_title(re.compile(r"^\(1\)"))


def test_a_page_on_another_port_can_neither_answer_nor_frame_although_it_gets_the_cookie(
    gateway, provider, page, sign_in
):
    sign_in()
    id = ask(gateway, bash("touch asked-1"))[2]
    address = f"{gateway.admin_url}/api/questions/{id}/answer"
    provider.says(
        Raw(
            f'<link rel="icon" href="data:,"><iframe src="{gateway.admin_url}/"></iframe>'.encode(),
            content_type="text/html",
        )
    )
    page.goto(provider.url)
    assert "asked-1" not in page.frames[1].content()
    script = """url => Promise.allSettled(["no-cors", "cors"].map(mode => fetch(url, {method: "POST", mode,
        credentials: "include", headers: {"content-type": "application/json"}, body: '{"answer":"allow"}'})))"""
    page.evaluate(script, address)
    cookie = {"cookie": provider.requests[-1].headers["cookie"]}
    assert gateway.admin(f"/api/questions/{id}/answer", {"answer": "allow"}, cookie).status == 403
    assert [question["id"] for question in gateway.questions()] == [id]


def test_the_rest_of_a_reason_answers_no_other_question(gateway, page, sign_in):
    sign_in()
    first, second = (ask(gateway, bash(f"touch asked-{n}"))[2] for n in range(2))
    ready(page, first), ready(page, second)
    page.keyboard.type("rdo it ")
    gateway.output("approvals", "allow", first)
    expect(page.locator(".answered .ending")).to_contain_text("Allowed once")
    ready(page, second)
    page.keyboard.type("right, just like this")
    page.keyboard.press(CONFIRM)
    expect(page.locator(f"#q-{second} .for-pause")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(f"#q-{second}")).to_be_focused()
    assert [question["id"] for question in gateway.questions()] == [second]


def test_keys_go_through_a_long_list_and_answer_nothing_out_of_sight(gateway, page, sign_in):
    page.set_viewport_size({"width": 1200, "height": 700})
    sign_in()
    ids = [ask(gateway, bash(f"touch asked-{n}"))[2] for n in range(5)]
    ready(page, ids[-1])
    page.evaluate("scrollTo(0, document.querySelector('footer').getBoundingClientRect().bottom - 5)")
    page.keyboard.type("a")
    page.keyboard.press(CONFIRM)
    expect(page.locator("h2").first).to_be_in_viewport()
    assert len(gateway.questions()) == 5
    for id in ids:
        expect(page.locator(f"#q-{id}")).to_be_focused()
        ready(page, id)
        page.keyboard.type("a")
        page.keyboard.press(CONFIRM)
    expect(page.locator(".answered")).to_have_count(5)


def test_a_member_signs_in_with_a_key_and_answers(gateway, provider, page):
    agent = Agent(gateway.start(settings=KEYS), apis.CHAT, key=gateway.key("ann"))
    provider.says([bash("touch asked-1")])
    exchange = agent.begin("go")
    page.goto(gateway.admin_url)
    page.get_by_label("Your console key").fill(gateway.key("ann", "--console"))
    page.keyboard.press("Enter")
    ready(page, gateway.next_question()).get_by_role("button", name="Allow once").click()
    assert agent.finish(exchange).calls and gateway.events("answer")[0]["answered_by"] == "ann"


def test_why_names_every_rule_and_a_yes_says_what_became_of_the_call(gateway, page, sign_in):
    sign_in(policy=POLICY + '[[rules]]\nid = "no-curl (old)"\nmatch = ["Bash(curl *)"]\neffect = "ask"')
    agent, exchange, _ = ask(gateway, bash("touch asked-1 2>&1; curl a.example"), bash("touch asked-2"))
    ids = {question["input"]["command"][:13]: question["id"] for question in gateway.questions()}
    card, other = ready(page, ids["touch asked-1"]), ready(page, ids["touch asked-2"])
    expect(card.locator("dd .pill")).to_have_text(["ask-first", "no-curl (old)"])
    expect(card).to_contain_text("exactly touch asked-1 2>&1")
    card.get_by_role("button", name="Allow once").click()
    expect(card.locator(".ending")).to_have_text("Not released so far, although local (console) said yes.")
    other.get_by_role("button", name="Stop the turn").click()
    assert agent.finish(exchange).calls == []
    expect(card.locator(".ending")).to_contain_text("Never released, although local (console) said yes: a person stop")


def test_a_write_over_a_file_shows_what_goes(gateway, page, sign_in):
    sign_in(policy=ASK_ALL)
    path = gateway.write("app/a.txt", "one\ntwo\n")
    card = ready(page, ask(gateway, Call("Write", {"file_path": str(path), "content": "one\n2\n"}))[2])
    assert [card.locator(part).all_inner_texts() for part in ["del", "ins"]] == [["-two\n"], ["+2\n"]]
    expect(card.locator(".banner")).to_have_text("This replaces a file that exists.")
