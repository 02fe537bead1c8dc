"""The further agents that run nothing but tool calls."""


def every_agent():
    return []
