"""No text answers a question, wherever the focus is and whenever it is typed."""

import pytest
from playwright.sync_api import expect

from harness import apis
from harness.client import Agent
from harness.script import Text, bash

TEXTS = ["a", "s\n", "d ", "x\n\n", " ", "\n", "ask before you add a dependency\n", "run it as is\n"]
CONTROLS = ["[data-answer=allow]", "[data-answer=remember]", "[data-answer=deny]", "[data-answer=halt]", "input"]
LEAVE_AND_RETURN = """() => { for (const hidden of [true, false]) {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange")) } }"""


@pytest.fixture
def cards(gateway, page, sign_in):
    """Two questions that are ready for an answer. The page notes each answer at the moment that it sends it."""
    page.add_init_script(
        """window.sent = []; const send = fetch;
        window.fetch = (path, options) => (options?.method === "POST" && sent.push(options.body), send(path, options))"""
    )
    sign_in()
    cards = []
    for number in range(2):
        gateway.provider.says([bash(f"touch asked-{number}")])
        Agent(gateway, apis.ANTHROPIC).begin(f"go {number}")
        cards.append(page.locator(f"#q-{gateway.next_question()}"))
    gateway.provider.says([Text("Oh.")], [Text("Oh.")])
    for card in cards:
        expect(card.locator(CONTROLS[0])).to_be_enabled()
    return cards


def test_no_text_answers_with_the_focus_anywhere(gateway, page, cards):
    for target in [cards[0], *map(cards[0].locator, CONTROLS)]:
        for text in TEXTS:
            for enter in [page.keyboard.type, page.keyboard.insert_text]:
                page.keyboard.press("Escape")
                target.focus()
                enter(text)
                assert page.evaluate("sent") == [], (target, text)
        for key in ["Shift+Enter", "Alt+Enter", "Control+Space", "NumpadEnter", "Alt+a"]:
            target.focus()
            page.keyboard.press(key)
            assert page.evaluate("sent") == [], (target, key)
    assert len(gateway.questions()) == 2


@pytest.mark.parametrize("text", ["a", "a ", "as", "what about a pizza"])
def test_ctrl_enter_answers_only_after_a_letter_by_itself(page, cards, text):
    page.keyboard.type(text)
    page.keyboard.press("Control+Enter")
    assert page.evaluate("sent") == (['{"answer":"allow","remember":false,"always":false}'] if text == "a" else [])


def test_a_letter_that_is_deleted_chooses_nothing(page, cards):
    for key in ["a", "Backspace", "Control+Enter"]:
        page.keyboard.press(key)
    assert page.evaluate("sent") == []


def test_a_reason_keeps_the_focus_through_a_switch_of_tabs(gateway, page, cards):
    gateway.output("approvals", "deny", cards[0].get_attribute("data-id"))
    expect(page.locator(".answered")).to_have_count(1)
    cards[1].locator("input").fill("use ")
    page.evaluate(LEAVE_AND_RETURN)
    page.keyboard.type("a ")
    expect(cards[1].locator(CONTROLS[0])).to_be_enabled()
    page.keyboard.type("safer way")
    assert page.evaluate("sent") == []
    page.keyboard.press("Control+Enter")
    expect(cards[1].locator(".ending")).to_have_text("Denied by local (console): use a safer way.")


def test_the_reason_of_a_question_that_is_cleared_away_answers_no_other(gateway, page, cards):
    cards[0].locator("input").fill("do not ")
    gateway.output("approvals", "deny", cards[0].get_attribute("data-id"))
    expect(page.locator(".answered")).to_have_count(1)
    page.evaluate(LEAVE_AND_RETURN)
    expect(cards[1].locator(CONTROLS[0])).to_be_enabled()
    page.keyboard.type("a")
    page.keyboard.press("Control+Enter")
    assert page.evaluate("sent") == []
    expect(cards[1].get_by_text("Typing answers nothing")).to_be_visible()
