"""The real agents that only `tests/run long` installs and drives."""

from . import tool_calls


def every_agent():
    return [*tool_calls.every_agent()]
