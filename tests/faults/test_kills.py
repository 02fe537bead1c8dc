"""SIGKILL at random moments under load. TEST_LONG=1 makes it a hundred times."""

import random

import pytest

from faults.crowd import POLICY_WITH_HOOKS, Crowd
from faults.witness import IS_LONG

KILLS = 100 if IS_LONG else 5


@pytest.mark.timeout(3600 if IS_LONG else 240)
def test_kills_under_load_lose_no_verdict_and_the_conversations_go_on(gateway, witness):
    # Frequent checkpoints, so that kills fall into those too.
    gateway.start(policy=POLICY_WITH_HOOKS, settings='[audit]\ncheckpoint_every = "50ms"\ncapture = true')
    crowd, chance = Crowd(witness), random.Random(1)
    for _ in range(KILLS):
        crowd.kill_after(chance.randint(1, 80))
        # The log has to verify as the kill left it, too.
        gateway.output("audit", "verify")
        gateway.start()
    crowd.take_steps(60)
    assert crowd.interrupted >= KILLS and crowd.resumed > 0
    assert len(gateway.events("start")) == KILLS + 1
    witness.assert_sound()
