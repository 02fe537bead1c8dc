"""The part of Slack's Block Kit that the gateway uses, with the limits of its reference. Any other shape is refused."""

import json

import jsonschema

# Slack publishes no such limit, and its users have met one at about this length.
MAX_JSON_CHARS = 13_000


def text(most=None):
    return {"type": "string", "minLength": 1} | ({"maxLength": most} if most else {})


def kind(name, optional=None, **required):
    return {
        "type": "object",
        "properties": {"type": {"const": name}, **required, **(optional or {})},
        "required": ["type", *required],
        "additionalProperties": False,
    }


def some(*kinds, most=None):
    return {"type": "array", "minItems": 1, "items": {"anyOf": list(kinds)}} | ({"maxItems": most} if most else {})


def plain_text(most):
    return kind("plain_text", {"emoji": FLAG}, text=text(most))


def block(name, optional=None, **required):
    return kind(name, {"block_id": text(255), **(optional or {})}, **required)


FLAG = {"type": "boolean"}
STYLE = {"properties": dict.fromkeys(["bold", "italic", "strike", "code"], FLAG), "additionalProperties": False}
TEXT = kind("text", {"style": STYLE}, text=text())
LINK = kind("link", {"text": text(), "style": STYLE}, url=text(3000) | {"pattern": "^https?://"})
DATE = kind("date", {"fallback": text()}, timestamp={"type": "integer"}, format=text())
BUTTON = kind(
    "button",
    {"action_id": text(255), "value": text(2000), "style": {"enum": ["primary", "danger"]}},
    text=plain_text(75),
)
FIELD = kind("plain_text_input", {"action_id": text(255), "max_length": {"minimum": 1, "maximum": 3000}})
RICH_TEXT = some(
    kind("rich_text_section", elements=some(TEXT, LINK, DATE)),
    kind("rich_text_quote", elements=some(TEXT, LINK, DATE)),
    kind("rich_text_preformatted", elements=some(TEXT, LINK)),
)
BLOCKS = jsonschema.Draft7Validator(
    some(
        block("rich_text", elements=RICH_TEXT),
        block("actions", elements=some(BUTTON, most=25)),
        block("input", {"optional": FLAG}, label=plain_text(2000), element=FIELD),
        most=50,
    )
)


def error_in(blocks):
    """The code that Slack would answer with, if any."""
    if not BLOCKS.is_valid(blocks):
        return "invalid_blocks"
    ids = [[own.get("block_id") for own in blocks]]
    ids += [[element.get("action_id") for element in own.get("elements", [])] for own in blocks]
    if any(own.count(name) > 1 for own in ids for name in own if name):
        return "invalid_blocks"
    return "msg_blocks_too_long" if len(json.dumps(blocks, separators=",:")) > MAX_JSON_CHARS else None


def elements(value, name):
    """All of one type, at any depth."""
    if isinstance(value, list):
        return [found for item in value for found in elements(item, name)]
    return [value] if value["type"] == name else elements(value.get("elements", []), name)


def rendered(blocks):
    """The rich text as a reader sees it, with a margin before quotations and code."""
    lines = []
    for part in (part for own in elements(blocks, "rich_text") for part in own["elements"]):
        margin = {"rich_text_quote": "> ", "rich_text_preformatted": "| "}.get(part["type"], "")
        whole = "".join(element.get("text") or element["fallback"] for element in part["elements"])
        lines += [margin + line for line in whole.split("\n")]
    return "\n".join(lines)
