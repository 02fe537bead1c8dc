"""The real agents that only `tests/run long` installs and drives."""

from . import text_calls, tool_calls


def every_agent():
    return [*tool_calls.every_agent(), *text_calls.every_agent()]
