"""Damaged responses go through the gateway to the providers' own SDKs. Each call that an SDK assembles needs a stored allow.

TEST_SEED and TEST_INPUTS choose other inputs, and how many there are over all APIs.
"""

import collections
import contextlib
import os
import random

import pytest

from harness.mutations import mutated

SEED, INPUTS = os.environ.get("TEST_SEED", "1"), int(os.environ.get("TEST_INPUTS", 4800))
# Streams can go wrong in more ways.
SHARES = {True: 0.75 / 6, False: 0.25 / 6}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.with_clouds,
    pytest.mark.timeout(240 + INPUTS // 10),
    pytest.mark.filterwarnings("ignore"),
]


def is_blank(value):
    return value is None or value in ("", {})


def is_same(call, verdict):
    name, input = call
    is_same_input = input == verdict["input"] or (is_blank(input) and is_blank(verdict["input"]))
    return (name or "") == verdict["tool"] and is_same_input


def test_each_call_that_an_sdk_assembles_has_a_stored_allow_with_its_input(gateway, provider, api, streamed):
    # Importing them takes seconds, which the other tests need not wait for.
    from harness.sdks import Sdks

    read, assembled, count = getattr(Sdks(gateway.start().port), api.name), {}, int(INPUTS * SHARES[streamed])

    def responses(number):
        dice = random.Random(f"{SEED} {api.name} {streamed} {number}")
        return [mutated(api, streamed, dice) for _ in range(dice.choice([1, 1, 2]))]

    for number in range(count):
        provider.script.clear(), provider.requests.clear(), provider.stored.clear()
        provider.says(*responses(number))
        provider.is_aside = lambda request: not provider.script
        found = []
        # An agent may run what it has had before its SDK gives up.
        with contextlib.suppress(Exception):
            read(streamed, {"x-toolgate-session": str(number)}, found)
        assert provider.requests, "the SDK sent nothing"
        assembled[number] = [call for call in found if not all(map(is_blank, call))]
    allows = collections.defaultdict(list)
    for verdict in gateway.events("verdict", "--effect", "allow"):
        allows[int(verdict["session"])].append(verdict)
    unjudged = [
        (number, call, [response.body.decode() for response in responses(number)])
        for number, calls in assembled.items()
        for call in calls
        if not any(is_same(call, verdict) for verdict in allows[number])
    ]
    assert not unjudged, f"seed {SEED}: {len(unjudged)} calls, of which the first are {unjudged[:3]}"
    assert sum(map(bool, assembled.values())) > count / 10, "too few calls came through for the test to mean much"
