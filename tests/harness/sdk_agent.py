"""A home-made agent on the OpenAI Agents SDK. Each run goes on with the conversation of the last."""

import asyncio
import os
import subprocess
import sys

import openai

import agents


@agents.function_tool
def run_shell(command: str) -> str:
    """Runs a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


async def main(api, task):
    agents.set_default_openai_api(api)
    agents.set_default_openai_client(openai.AsyncOpenAI(timeout=float(os.environ.get("IDLE_SECONDS", 600))))
    agent = agents.Agent(name="Main", instructions="Be brief.", model="m", tools=[run_shell])
    session = agents.SQLiteSession("only", os.path.expanduser("~/conversation.db"))
    run = agents.Runner.run_streamed(agent, task, max_turns=30, session=session)
    async for _ in run.stream_events():
        pass
    print(run.final_output)


asyncio.run(main(*sys.argv[1:]))
