"""Slack's Web API and Socket Mode, as its documentation has them, for one app in one workspace."""

import collections
import contextlib
import dataclasses
import itertools
import json
import threading
import time
import urllib.parse
import uuid

import websockets.exceptions
import websockets.sync.server

from . import block_kit
from .provider import Provider
from .script import PATIENCE, Raw, Refused, require

CHANNEL = "C0APPROVALS"
MAX_CONNECTIONS = 10
MAX_TEXT_CHARS = 4000
CONTENT = {"text", "blocks", "parse", "link_names"}
# Each method's scope, the arguments that it needs, and those that it also takes.
METHODS = {
    "apps.connections.open": ("connections:write", set(), set()),
    "auth.test": (None, set(), set()),
    "conversations.info": ("channels:read", {"channel"}, set()),
    "chat.postMessage": ("chat:write", {"channel"}, CONTENT | {"mrkdwn", "unfurl_links", "unfurl_media"}),
    "chat.update": ("chat:write", {"channel", "ts"}, CONTENT),
    "chat.postEphemeral": ("chat:write", {"channel", "user"}, CONTENT),
}
# These come of how a test has set the workspace up. Any other error is the client's fault.
STATE_ERRORS = {"invalid_auth", "missing_scope", "channel_not_found", "not_in_channel", "message_not_found"}


def reply(status=200, headers=None, **body):
    return Raw(json.dumps(body).encode(), status, "application/json; charset=utf-8", headers or {})


def refusal(code):
    return reply(ok=False, error=code)


def rate_limit(seconds):
    return reply(429, {"retry-after": str(seconds)}, ok=False, error="ratelimited")


@dataclasses.dataclass
class Message:
    ts: str
    arguments: dict
    blocks: list
    updates: int = 0

    @property
    def shown(self):
        return block_kit.rendered(self.blocks)

    @property
    def buttons(self):
        return {button["text"]["text"]: button for button in block_kit.elements(self.blocks, "button")}


class Slack(Provider):
    def __init__(self, tls=None, host="127.0.0.1"):
        """With `tls`, `host` is a name in its certificate."""
        super().__init__(tls)
        self.changed = threading.Condition(self.lock)
        self.tokens = {"bot": "xoxb-" + "made-up-1", "app": "xapp-" + "made-up-1"}
        self.scopes = {"chat:write", "channels:read", "groups:read", "connections:write"}
        self.is_member = True
        self.messages, self.private, self.calls = [], [], []
        # For a method, replies to give in place of its own.
        self.troubles = collections.defaultdict(list)
        self.tickets, self.paused_until, self.acknowledged = set(), {}, {}
        # Those that are open, and how many there have been.
        self.connections, self.connection_count = [], 0
        self.times = (f"1700000000.{number:06}" for number in itertools.count(1))
        self.sockets = websockets.sync.server.serve(self.converse, "127.0.0.1", 0, ssl=tls, process_request=self.admit)
        self.socket_port, secure = self.sockets.socket.getsockname()[1], "s" * bool(tls)
        self.url, self.socket_url = f"http{secure}://{host}:{self.port}/api", f"ws{secure}://{host}:{self.socket_port}"
        threading.Thread(target=self.sockets.serve_forever, daemon=True).start()

    def close(self):
        self.sockets.shutdown()
        super().close()

    def settings(self, gateway, users, more=""):
        """The `[slack]` table for a gateway, which gets the tokens in its variables."""
        gateway.env |= {"BOT_TOKEN": self.tokens["bot"], "APP_TOKEN": self.tokens["app"]}
        tokens = "" if "_token_" in more else 'bot_token_env = "BOT_TOKEN"\napp_token_env = "APP_TOKEN"'
        return f'\n[slack]\napi_url = "{self.url}"\nchannel = "{CHANNEL}"\n{tokens}\n{more}\n[slack.users]\n{users}\n'

    def until(self, holds):
        with self.changed:
            found = self.changed.wait_for(lambda: self.faults or holds(), PATIENCE)
        assert found and not self.faults, (self.faults, [message.shown for message in self.messages])
        return found

    def message(self, question, saying=""):
        """Waits until the question's message says that."""
        return self.until(
            lambda: next((own for own in self.messages if question in own.shown and saying in own.shown), None)
        )

    def told(self, user):
        """Waits for the next private message, which has to be for that user."""
        self.until(lambda: self.private)
        message = self.private.pop(0)
        assert message.arguments["user"] == user
        return message.shown

    def respond(self, request):
        method = request.path.removeprefix("/api/")
        self.calls.append(method)
        self.changed.notify_all()
        try:
            require(time.monotonic() >= self.paused_until.get(method, 0), "retry_after_ignored")
            arguments = self.arguments(method, request)
            if self.troubles[method]:
                trouble = self.troubles[method].pop(0)
                self.paused_until[method] = time.monotonic() + int(trouble.headers.get("retry-after", 0))
                return trouble
            body = getattr(self, method.replace(".", "_").lower())(arguments)
            return reply(headers={"x-oauth-scopes": ",".join(self.scopes)}, ok=True, **body)
        except Refused as code:
            self.faults += [] if str(code) in STATE_ERRORS else [f"{method}: {code}"]
            return refusal(str(code))

    def arguments(self, method, request):
        require(method in METHODS, "unknown_method")
        require(request.method == "POST", "insecure_request")
        scope, needed, optional = METHODS[method]
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        require(scheme == "Bearer" and token, "not_authed")
        require(token in self.tokens.values(), "invalid_auth")
        require((token == self.tokens["app"]) == method.startswith("apps."), "not_allowed_token_type")
        require(scope is None or scope in self.scopes, "missing_scope")
        require(request.headers.get("content-type") == "application/x-www-form-urlencoded", "invalid_post_type")
        arguments = dict(urllib.parse.parse_qsl(request.raw.decode(), strict_parsing=True))
        require(needed <= arguments.keys() <= needed | optional, "invalid_arguments")
        require(arguments.get("channel", CHANNEL) == CHANNEL, "channel_not_found")
        return arguments

    def content(self, arguments):
        require(self.is_member, "not_in_channel")
        require("text" in arguments, "no_text")
        require(len(arguments["text"]) <= MAX_TEXT_CHARS, "msg_too_long")
        blocks = json.loads(arguments["blocks"])
        error = block_kit.error_in(blocks)
        require(not error, error)
        return blocks

    def apps_connections_open(self, _):
        self.tickets.add(ticket := str(uuid.uuid4()))
        return {"url": f"{self.socket_url}/link/?ticket={ticket}&app_id=A0TOOLGATE"}

    def auth_test(self, _):
        return {"team": "Example", "team_id": "T0EXAMPLE", "user": "toolgate", "user_id": "U0BOT", "bot_id": "B0BOT"}

    def conversations_info(self, _):
        return {"channel": {"id": CHANNEL, "name": "approvals", "is_member": self.is_member, "is_archived": False}}

    def chat_postmessage(self, arguments):
        self.messages.append(Message(next(self.times), arguments, self.content(arguments)))
        return {"channel": CHANNEL, "ts": self.messages[-1].ts}

    def chat_update(self, arguments):
        message = next((own for own in self.messages if own.ts == arguments["ts"]), None)
        require(message, "message_not_found")
        message.arguments, message.blocks, message.updates = arguments, self.content(arguments), message.updates + 1
        return {"channel": CHANNEL, "ts": message.ts}

    def chat_postephemeral(self, arguments):
        self.private.append(Message(next(self.times), arguments, self.content(arguments)))
        return {"message_ts": self.private[-1].ts}

    def admit(self, connection, request):
        """A ticket opens one connection."""
        ticket = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(request.path).query)).get("ticket")
        with self.changed:
            if ticket in self.tickets and len(self.connections) < MAX_CONNECTIONS:
                return self.tickets.remove(ticket)
            self.faults.append("a connection without a fresh ticket, or one too many")
            return connection.respond(401, "")

    def converse(self, connection):
        with contextlib.suppress(websockets.exceptions.ConnectionClosed):
            connection.send(json.dumps({"type": "hello", "num_connections": len(self.connections) + 1}))
            with self.changed:
                self.connections.append(connection)
                self.connection_count += 1
                self.changed.notify_all()
            for text in connection:
                with self.changed:
                    envelope = json.loads(text).get("envelope_id")
                    self.faults += [] if envelope in self.acknowledged else [f"no acknowledgement: {text}"]
                    self.acknowledged[envelope] = True
                    self.changed.notify_all()
        with self.changed:
            self.connections = [own for own in self.connections if own is not connection]
            self.changed.notify_all()

    def deliver(self, payload, connection=None, kind="interactive", **more):
        """Sends an envelope, and waits for its acknowledgement."""
        connection, envelope = connection or self.until(lambda: self.connections)[-1], str(uuid.uuid4())
        self.acknowledged[envelope] = False
        fields = {"envelope_id": envelope, "type": kind, "accepts_response_payload": False, "payload": payload}
        connection.send(json.dumps(fields | more))
        self.until(lambda: self.acknowledged[envelope])
        return payload

    def click(self, message, button, user, reason=None, connection=None):
        """`button` is a label, or a whole button that the message need not have. Returns the payload."""
        button = message.buttons[button] if isinstance(button, str) else button
        fields = {
            own["block_id"]: {own["element"]["action_id"]: {"type": "plain_text_input", "value": reason}}
            for own in block_kit.elements(message.blocks, "input")
        }
        payload = {
            "type": "block_actions",
            "api_app_id": "A0TOOLGATE",
            "team": {"id": "T0EXAMPLE", "domain": "example"},
            # Anybody can take any name.
            "user": {"id": user, "username": "admin", "name": "admin", "team_id": "T0EXAMPLE"},
            "container": {"type": "message", "message_ts": message.ts, "channel_id": CHANNEL, "is_ephemeral": False},
            "channel": {"id": CHANNEL, "name": "approvals"},
            "message": {"type": "message", "ts": message.ts, "bot_id": "B0BOT", "blocks": message.blocks},
            "state": {"values": fields},
            "actions": [button | {"block_id": "a1B2c", "action_ts": next(self.times)}],
        }
        return self.deliver(payload, connection)

    def disconnect(self, reason):
        """Tells the newest connection that it will end, and returns it once the client has opened another."""
        old, count = self.until(lambda: self.connections)[-1], self.connection_count
        old.send(json.dumps({"type": "disconnect", "reason": reason, "debug_info": {"host": "applink-1"}}))
        self.until(lambda: self.connection_count > count)
        return old
