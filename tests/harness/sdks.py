"""The providers' own SDKs. Each reader adds the name and input of every call that its SDK assembles to `found`."""

import anthropic
import botocore
import openai
from google import genai

from .apis.bedrock import MODEL
from .boto import runtime_client
from .script import parsed

PROMPT = [{"role": "user", "content": "go"}]
TOOLS = {"tools": [{"type": "function", "name": "Bash"}]}


def listed(value):
    return value if isinstance(value, list) else []


def field(value, name):
    """An SDK leaves what does not fit its types as plain JSON."""
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


class Sdks:
    def __init__(self, port):
        url, options = f"http://127.0.0.1:{port}", {"api_key": "made-up", "max_retries": 0}
        self.claude = anthropic.Anthropic(base_url=f"{url}/anthropic", **options)
        self.openai = openai.OpenAI(base_url=f"{url}/openai/v1", **options)
        self.google = genai.Client(api_key="made-up", vertexai=False, http_options={"base_url": f"{url}/gemini"})
        self.claude_on_aws = anthropic.AnthropicBedrock(base_url=f"{url}/bedrock", aws_region="us-east-1", **options)
        self.boto, self.boto_headers = runtime_client(port, headers := {}, signature_version=botocore.UNSIGNED), headers

    def bedrock(self, streamed, headers, found):
        self.anthropic(streamed, headers, found, self.claude_on_aws)

    def converse(self, streamed, headers, found):
        """boto3 leaves the assembling to its caller, who goes by the indexes."""
        self.boto_headers |= headers
        tool = {"toolSpec": {"name": "Bash", "inputSchema": {"json": {}}}}
        messages = [{"role": "user", "content": [{"text": "go"}]}]
        request, uses = {"modelId": MODEL, "messages": messages, "toolConfig": {"tools": [tool]}}, {}
        if not streamed:
            blocks = self.boto.converse(**request)["output"]["message"]["content"]
            return found.extend((use.get("name"), use.get("input")) for own in blocks if (use := own.get("toolUse")))
        try:
            for event in self.boto.converse_stream(**request)["stream"]:
                match event:
                    case {"contentBlockStart": {"start": {"toolUse": use}, **place}}:
                        uses[place.get("contentBlockIndex")] = {"name": use.get("name"), "arguments": ""}
                    case {"contentBlockDelta": {"delta": {"toolUse": {"input": part}}, **place}}:
                        uses.setdefault(place.get("contentBlockIndex"), {"arguments": ""})["arguments"] += part
        finally:
            found.extend((use.get("name"), arguments_of(use)) for use in uses.values())

    def anthropic(self, streamed, headers, found, client=None):
        def add(blocks):
            uses = [block for block in listed(blocks) if field(block, "type") == "tool_use"]
            found.extend((field(use, "name"), field(use, "input")) for use in uses)

        request = {"model": "m", "max_tokens": 9, "messages": PROMPT, "extra_headers": headers, "extra_body": TOOLS}
        messages = client.messages if client else self.claude.beta.messages
        if not streamed:
            return add(messages.create(**request).content)
        with messages.stream(**request) as stream:
            for event in stream:
                add([event.content_block] if event.type == "content_block_stop" else [])
            add(stream.get_final_message().content)

    def chat(self, streamed, headers, found):
        def add(completion):
            for message in (field(choice, "message") for choice in listed(completion.choices)):
                calls = listed(field(message, "tool_calls"))
                for function in [field(message, "function_call"), *(field(call, "function") for call in calls)]:
                    found.extend([(field(function, "name"), arguments_of(function))] if function else [])
                for custom in filter(None, (field(call, "custom") for call in calls)):
                    found.append((field(custom, "name"), field(custom, "input")))

        request = {"model": "m", "messages": PROMPT, "extra_headers": headers, "extra_body": TOOLS}
        if not streamed:
            return add(self.openai.chat.completions.create(**request))
        with self.openai.chat.completions.stream(**request) as stream:
            try:
                stream.until_done()
            finally:
                add(stream.current_completion_snapshot)

    def responses(self, streamed, headers, found):
        def add(items):
            for item in listed(items):
                match field(item, "type"):
                    case "function_call":
                        found.append((name_of(item, "function"), arguments_of(item)))
                    case "custom_tool_call":
                        found.append((name_of(item, "custom_tool"), field(item, "input")))
                    case "shell_call" if field(item, "action") is not None:
                        action = field(item, "action")
                        found.append(
                            ("shell", action.to_dict(warnings=False) if hasattr(action, "to_dict") else action)
                        )

        request = {"model": "m", "input": PROMPT, "store": False, "extra_headers": headers, "extra_body": TOOLS}
        if not streamed:
            return add(self.openai.responses.create(**request).output)
        with self.openai.responses.stream(**request) as stream:
            for event in stream:
                add([event.item] if event.type == "response.output_item.done" else [])
                add(field(field(event, "response"), "output"))

    def gemini(self, streamed, headers, found):
        config = {
            "http_options": {"headers": headers},
            "tools": [{"function_declarations": [{"name": "Bash"}]}],
            "automatic_function_calling": {"disable": True},
        }
        models, request = self.google.models, {"model": "m", "contents": "go", "config": config}
        for chunk in models.generate_content_stream(**request) if streamed else [models.generate_content(**request)]:
            parts = [part for own in chunk.candidates or [] for part in field(own.content, "parts") or []]
            found.extend((part.function_call.name, part.function_call.args) for part in parts if part.function_call)


def arguments_of(call):
    arguments = field(call, "arguments")
    return parsed(arguments) if isinstance(arguments, str) else arguments


def name_of(item, kind):
    """The log names an item without a name by its kind."""
    return kind if field(item, "name") is None else field(item, "name")
