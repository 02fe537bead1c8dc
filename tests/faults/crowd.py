"""Load: agents of every API that talk at once, and a model that needs no script."""

import concurrent.futures
import itertools
import random
import threading

from harness import apis
from harness.gateway import POLICY, hook
from harness.script import PATIENCE, Raw, Refused, Result, Text, Think

from .witness import denied, marked

POLICY_WITH_HOOKS = (
    POLICY + hook("cat > /dev/null", matcher="hooked") + hook("cat > /dev/null", "PostToolUse", matcher="hooked")
)
STEPS_PER_CONVERSATION = 6


class Crowd:
    """Eight agents, one for each API, streamed and not. A step that breaks off is sent again, as real agents do."""

    def __init__(self, witness, seed=1):
        self.witness, self.provider, self.chance = witness, witness.gateway.provider, random.Random(seed)
        self.agents = dict.fromkeys(itertools.product(apis.ALL, [True, False]))
        self.numbers, self.changed = itertools.count(), threading.Condition()
        # Events are the requests that the model gets and the replies that the agents do.
        self.events = self.steps = self.interrupted = self.resumed = 0
        # Goes up with each kill.
        self.life = 0
        self.hang_ups = 0.0
        self.histories, self.scripted = {}, self.provider.respond

    def respond(self, request):
        number = request.headers.get("x-attempt")
        if number is None:
            return self.scripted(request)
        # What a killed gateway or a vanished client had under way may come late, or cut.
        last, history = self.histories.get(request.headers["x-agent"], (0, {}))
        if int(number) < last or len(request.raw) < int(request.headers.get("content-length", 1)):
            return Raw(b"{}", 400)
        api = next(api for api in apis.ALL if api.serves(request.path.split("?")[0]))
        self.provider.sent = dict(history)
        try:
            self.provider.check(api, request)
        except Refused as refusal:
            self.provider.faults.append(str(refusal))
        if b"[toolgate " in request.raw:
            self.provider.faults.append(f"a notice was not restored: {request.raw}")
        is_hidden = isinstance(request.entries[-1], Result) and "forbidden" in request.entries[-1].text
        # A hidden round is lost with its reply. What the agent itself has sent must come back unchanged.
        kept = history if is_hidden else {repr(request.entries[0]): request.entries}
        self.histories[request.headers["x-agent"]] = int(number), kept
        response = self.provider.write(api, request, [Think("Hm."), Text("Next."), *self.calls(is_hidden)])
        self.provider.stored.clear()
        self.count()
        return response

    def calls(self, is_hidden):
        choices = [[marked()], [denied()], [denied(), marked()], [marked(tool="hooked")]]
        return choices[0] if is_hidden else self.chance.choices(choices, [5, 2, 2, 1])[0]

    def count(self, **counters):
        with self.changed:
            for name, more in {"events": 1, **counters}.items():
                setattr(self, name, getattr(self, name) + more)
            self.changed.notify_all()

    def agent(self, kind):
        agent = self.agents[kind]
        if agent is None or len(agent.ran) >= STEPS_PER_CONVERSATION:
            number = next(self.numbers)
            agent = self.agents[kind] = self.witness.agent(*kind, session=f"session-{number}")
            agent.history, agent.life = [agent.api.prompt(f"conversation {number}")], self.life
        agent.headers |= {"x-agent": f"{kind[0].name}-{kind[1]}", "x-attempt": str(next(self.numbers))}
        return agent

    def talk(self, kind, is_over):
        life = self.life
        while not is_over():
            agent = self.agent(kind)
            try:
                exchange = agent.begin()
                if self.chance.random() < self.hang_ups:
                    exchange.seen.wait_for(r"(?s).")
                    exchange.hang_up()
                    continue
                reply = agent.finish(exchange)
            except Exception:
                if self.life == life:
                    raise
                return self.count(interrupted=1)
            assert len(reply.calls) == 1, reply.body
            self.count(steps=1, resumed=agent.life != life and len(agent.ran) > 1)
            agent.life = life

    def run(self, until, then=lambda: None):
        """Talks until that holds. `then` comes while the agents still talk, and they end the step that they are in."""
        is_over = threading.Event()
        self.provider.respond = self.respond
        with concurrent.futures.ThreadPoolExecutor(len(self.agents)) as pool:
            talks = [pool.submit(self.talk, kind, is_over.is_set) for kind in self.agents]
            for talk in talks:
                talk.add_done_callback(lambda _: self.count())
            try:
                with self.changed:
                    while not until() and not any(talk.done() for talk in talks):
                        assert self.changed.wait(PATIENCE), "the agents are stuck"
                then()
            finally:
                is_over.set()
        for talk in talks:
            talk.result()
        assert self.provider.faults == []

    def take_steps(self, count):
        goal = self.steps + count
        self.run(lambda: self.steps >= goal)

    def kill_after(self, events):
        def kill():
            self.life += 1
            self.witness.gateway.stop()

        goal = self.events + events
        self.run(lambda: self.events >= goal, kill)
