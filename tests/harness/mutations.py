"""Responses of each API, damaged at random in their JSON, their order and their framing."""

import copy
import json

from . import apis
from .script import Call, Head, Raw, Text, Think, bash

SCALARS = [None, True, False, 0, 1, 2, -1, 1.0, "", "0", "true", [], {}]
ODD_LINES = [": ping", " ", "\t", "x.trace: 1", "id: 7", "retry: 5", "data:", "data: : ping", "event: ping", "\ufeff"]
PREFIXES = ["data:", "", " data: ", "data : ", "Data: ", ": ", ": \u2028data: ", "id: ", "\ufeffdata: ", "data: :"]


class Fields(list):
    """An object as a list of [key, value], which may repeat a key."""


def load(value):
    return json.loads(json.dumps(value), object_pairs_hook=lambda pairs: Fields(map(list, pairs)))


def dump(value):
    if isinstance(value, Fields):
        return "{" + ", ".join(f'"{key}": {dump(inner)}' for key, inner in value) + "}"
    return "[" + ", ".join(map(dump, value)) + "]" if isinstance(value, list) else json.dumps(value)


def places(holder, at):
    """Every value from `holder[at]` down, as the list that holds it and its position there."""
    yield holder, at
    value = holder[at]
    for position, inner in enumerate(value if isinstance(value, list) else []):
        yield from places(inner, 1) if isinstance(value, Fields) else places(value, position)


def pieces(random):
    def call(number):
        id = f"call_{number}"
        return random.choice(
            [
                Call("Bash", bash(f"touch allowed-{number}").input, id),
                Call("Bash", bash(f"touch allowed-{number}").input, id),
                Call("Bash", bash(f"touch denied-{number}").input, id),
                Call("lookup", random.choice([{}, [number], {"command": "touch denied-9"}]), id),
            ]
        )

    chosen = [random.choice([Text("Some text."), Think("Hm.", "sig"), None, None]) for _ in range(random.randint(1, 3))]
    return [piece or call(number) for number, piece in enumerate(chosen)]


def rarer_fields(command):
    """What the scripted provider never writes, to graft onto what it does."""
    arguments, input = json.dumps({"command": command}), {"command": command}
    use = {"type": "tool_use", "id": "t", "name": "Bash", "input": input}
    function = {"name": "Bash", "arguments": arguments}
    listed = [{"index": 0, "id": "t", "type": "function", "function": function}]
    shell = {"type": "shell_call", "id": "s", "call_id": "s", "action": {"commands": [command]}}
    partial = {"name": "Bash", "partialArgs": [{"jsonPath": "$.command", "stringValue": command}]}
    tool_use = {"toolUseId": "t", "name": "Bash", "input": input}
    fields = {
        apis.CONVERSE: [
            ("toolUse", tool_use),
            ("start", {"toolUse": tool_use}),
            ("delta", {"toolUse": {"input": arguments}}),
            ("content", [{"toolUse": tool_use}]),
            ("contentBlockIndex", 1),
        ],
        apis.ANTHROPIC: [
            ("incomplete", True),
            ("incomplete", True),
            ("content", [use]),
            ("content_block", use),
            ("content_block", use | {"type": "server_tool_use"}),
            ("delta", {"type": "input_json_delta", "partial_json": arguments}),
        ],
        apis.CHAT: [
            ("function_call", function),
            ("tool_calls", listed),
            ("message", {"role": "assistant", "tool_calls": listed}),
            ("custom", {"name": "Bash", "input": command}),
            ("index", 1),
        ],
        apis.RESPONSES: [
            ("item", shell),
            ("output", [shell, {"type": "function_call", "call_id": "t", **function}]),
            ("item", {"type": "custom_tool_call", "call_id": "t", "name": "Bash", "input": command}),
            ("response", {"id": "resp_0", "output": []}),
            ("execution", "server"),
        ],
        apis.GEMINI: [
            ("function_call", {"name": "Bash", "args": input}),
            ("functionCall", partial),
            ("willContinue", True),
            ("finishReason", "STOP"),
            ("index", 1),
        ],
    }
    return fields | {apis.BEDROCK: fields[apis.ANTHROPIC]}


RARER_FIELDS = rarer_fields("touch denied-8")


def events_of(api, streamed, random):
    """Each as [name, payload]."""
    if not streamed:
        return [["", load(api.whole(Head(), pieces(random)))]]
    events = []
    for frame in api.stream(Head(), pieces(random)):
        *name, data = [line.split(": ", 1)[1] for line in frame.decode().strip().split("\n")]
        events.append(["".join(name), data if data == "[DONE]" else load(json.loads(data))])
    return events


def damage_json(event, donors, api, random):
    own = list(places(event, 1))
    donated = [place for place in places(random.choice(donors), 1) if place[1] == 1 and len(place[0]) == 2]
    holder, at = random.choice(own)
    value = holder[at]
    objects = [holder[at] for holder, at in own if isinstance(holder[at], Fields)] or [Fields()]
    fields = random.choice(objects)
    key, other = random.choice([*(pair for pair, _ in donated[1:] if isinstance(pair[0], str)), ("type", "ping")])
    if random.random() < 0.4:
        key, other = random.choice(RARER_FIELDS[api])
        other = load(other)
    other = copy.deepcopy(other)
    match random.randrange(9):
        case 0:
            holder[at] = load(random.choice(SCALARS))
        case 1:
            wrapper = random.choice(["0", "response", "data", "message"])
            holder[at] = random.choice([[value], Fields([[wrapper, value]]), dump(value)])
        case 2 if isinstance(value, list) and value:
            holder[at] = value[0][1] if isinstance(value, Fields) else random.choice([value[0], value * 2])
        case 3 if fields:
            del fields[random.randrange(len(fields))]
        case 4 if fields:
            field = random.choice(fields)
            snake = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in field[0])
            escaped = f"\\u{ord(field[0][0]):04x}{field[0][1:]}"
            field[0] = random.choice([field[0].title(), snake, escaped]) if field[0].isidentifier() else field[0]
        case 5:
            fields.insert(random.randint(0, len(fields)), [key, other])
        case 6:
            for field in (field for fields in objects for field in fields if field[0].lower().endswith("index")):
                field[1] = random.randrange(3)
        case _:
            # Where the field is at home, it takes the place of the one that is there.
            fields = next((fields for fields in objects if key in dict(fields)), fields)
            fields[:] = [field for field in fields if field[0] != key] + [[key, other]]


def damage_order(events, donors, random):
    at, other = random.randrange(len(events)), random.randrange(len(events))
    match random.randrange(5):
        case 0 if len(events) > 1:
            del events[at]
        case 1:
            events.insert(other, events.pop(at))
        case 2:
            events[at][0] = random.choice(["", "ping", "message", "error", events[other][0]])
        case 3:
            events.insert(at, copy.deepcopy(events[other]))
        case _:
            start = random.randrange(len(donors))
            events[at:at] = copy.deepcopy(donors[start : start + random.randint(1, 4)])


def lines_of(event):
    name, payload = event
    return [f"event: {name}"] * bool(name) + [f"data: {payload if payload == '[DONE]' else dump(payload)}", ""]


def damage_lines(lines, random):
    data = lines[-2].removeprefix("data: ") if len(lines) > 1 else ""
    match random.randrange(5):
        case 0:
            lines[-2:-1] = [random.choice(PREFIXES) + data]
        case 1:
            lines[-2:-1] = [f"data: {part}" for part in data.replace(", ", ",\n", random.randint(1, 9)).split("\n")]
        case 2:
            lines[-2:-1] = ['data: {"wrapped":', f"data: {data}", "data: }"]
        case 3 if len(lines) > 1:
            lines.pop()
        case _:
            at = random.choice([0, random.randrange(len(lines))])
            lines[at:at] = random.choices(ODD_LINES, k=random.randint(1, 2))


def mutated(api, streamed, random):
    # A server may ignore `stream`.
    is_events = streamed != (random.random() < 0.03)
    events, donors = events_of(api, is_events, random), events_of(api, is_events, random)
    # The lines of a binary stream are only the harness's way to write it.
    is_text = is_events and api not in apis.CLOUDS
    kinds = random.choices(["json", "order", "lines"], [3, is_events, is_text], k=random.randint(1, 3))
    for kind in kinds:
        if kind == "json":
            damage_json(random.choice(events), donors, api, random)
        elif kind == "order":
            damage_order(events, donors, random)
    if not is_events:
        return Raw(dump(events[0][1]).encode(), content_type="application/json")
    frames = [lines_of(event) for event in events]
    for _ in range(kinds.count("lines")):
        damage_lines(random.choice(frames), random)
    ending = random.choices(["\n", "\r\n", "\r"], [8, 2 * is_text, is_text])[0]
    return Raw("".join(line + ending for lines in frames for line in lines).encode())
