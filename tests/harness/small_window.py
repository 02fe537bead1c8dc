"""Gives the scripted provider a small window, and has it answer the gateway's requests for summaries."""

import collections
import itertools
import json

from . import apis
from .script import Raw, Text

ASKING = b"Summarise this conversation now"
TOO_LONG = {
    "anthropic": "prompt is too long: {size} tokens > {window} maximum",
    "chat": "This model's maximum context length is {window} tokens. However, your messages resulted in {size} tokens.",
    "responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "gemini": "The input token count ({size}) exceeds the maximum number of tokens allowed ({window}).",
}


class SmallWindow:
    """It counts a token for `density` bytes, reports that as its usage, and refuses a request with more than `window`."""

    def __init__(self, provider, window=3000, density=4):
        self.provider, self.window, self.density = provider, window, density
        # The requests for summaries, the agent's own that were accepted, and all that were refused.
        self.asked, self.steps, self.refused = [], [], []
        # What the next summaries are. After those, each is a text with its number.
        self.summaries = collections.deque()
        # Ids of one length give equal steps equal sizes.
        provider.numbers = itertools.count(1000)
        self.respond_as_scripted, provider.respond = provider.respond, self.respond

    def respond(self, request):
        provider, size = self.provider, len(request.raw) // self.density
        api = next(api for api in [*apis.ALL, *apis.CLOUDS] if api.serves(request.path.split("?")[0]))
        if size > self.window:
            self.refused.append(request)
            message = TOO_LONG.get(api.name, "Input is too long for requested model.")
            return Raw(
                json.dumps(api.error(message.format(size=size, window=self.window))).encode(), 400, "application/json"
            )
        provider.extra_tokens = size - 101 - len(provider.requests)
        if ASKING not in request.raw:
            self.steps.append(request)
            return self.respond_as_scripted(request)
        self.asked.append(request)
        summary = self.summaries.popleft() if self.summaries else [Text(f"Summary {len(self.asked)}.")]
        if isinstance(summary, Raw):
            return summary
        provider.script.appendleft(summary)
        response = self.respond_as_scripted(request)
        # From here on the history may differ, once.
        provider.forget()
        return response
