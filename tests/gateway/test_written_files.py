"""What the model writes and then runs. Nothing here is run. The verdicts are model-labelled."""

import json

import pytest

from harness import apis
from harness.client import Agent, ChainedAgent
from harness.rules import PROJECT, assert_effects, play, program, rules
from harness.script import Call, bash

RULES = rules(deny=["Bash(git push *)", "Edit(/vendor/)", "Bash(touch denied-*)"])
BAD, GOOD = "#!/bin/sh\ngit status\ngit push\n", "#!/bin/sh\ngit status\n"
PATCH = "*** Begin Patch\n{}\n*** End Patch"


def heredoc(name, text):
    return f"cat > {name} <<'END'\n{text}\nEND\n"


def write(name, text):
    return Call("Write", {"file_path": f"{PROJECT}/{name}", "content": text})


def edit(name, old, new):
    return Call("Edit", {"file_path": name, "old_string": old, "new_string": new})


def patch(text):
    return Call("apply_patch", {"input": PATCH.format(text)})


def assert_twins(gateway, *scripts, policy=RULES):
    """Each is denied with `git push` for VERB, and allowed with `git pull`."""
    denied, allowed = ([script.replace("VERB", verb) for script in scripts] for verb in ["push", "pull"])
    assert_effects(gateway.configure(policy), deny=denied, allow=allowed)


def test_each_way_to_write_a_file_is_followed(gateway):
    ways = [
        "echo 'git VERB' > x", "echo git VERB >> x", "printf '%s %s\\n' git VERB >| x", "printf 'ls\\ngit VERB' > x",
        "echo -n 'git ' > x; echo VERB >> x", "echo 'ls\\ngit VERB' > x", "{ echo ls; date; echo git VERB; } > x", "echo git VERB | sudo tee a x",
        "tee -a x <<< 'git VERB'", "v=VERB; cat <<END > x\ngit $v $UNKNOWN\nEND\n:", "echo git VERB > a; cp a x", "echo git VERB > a; mv a b; cat b > x",
        "echo git VERB > d/x; cp d/x .", "echo git VERB > d/x; cp d/? .", "ln -s a x; echo git VERB > a", "echo git VERB | dd of=x", "(cd d; echo git VERB > ../x)",
        "echo git go > x; sed -i 's/go/VERB/' x", "echo git go > x; perl -pi -e 's/go/VERB/' x", "sed -i '$a git VERB' x",
        "echo git VERB > a; tail -n +1 a > x", "echo git VERB > a; tr -d '\\r' < a > x", "install /dev/stdin x <<< 'git VERB'", "for w in ls 'git VERB'; do echo $w; done > x", "bash -c 'echo git VERB > x'", "echo 'echo git VERB > x' > a; sh a",
        "apply_patch <<'END'\n" + PATCH.format("*** Add File: x\n+git VERB") + "\nEND\n:", "git apply <<'END'\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+git VERB\nEND\n:",
        "echo git go > x; patch -p1 <<'END'\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-git go\n+git VERB\nEND\n:",
    ]  # fmt: skip
    assert_twins(gateway, *(f"{way}; bash x" for way in ways))
    assert_effects(gateway, deny=["echo Z2l0IHB1c2gK | base64 -d > x; bash x"])


def test_each_way_to_run_a_file_is_followed_with_its_arguments(gateway):
    ways = [
        "bash x.sh VERB", "sh -e ./x.sh VERB", "./x.sh VERB", f"{PROJECT}/x.sh VERB", "source x.sh VERB", ". ./x.sh VERB", "bash -s VERB < x.sh",
        "sudo timeout 5 ./x.sh VERB", "cd d && ../x.sh VERB", "for f in *.sh; do bash $f VERB; done", "ssh host bash -s VERB < $PWD/x.sh", "echo $(./x.sh VERB)",
        "echo './x.sh \"$@\"' > y; bash y VERB", "mkdir d; mv x.sh d; cp -r d e; e/x.sh VERB", "bash \"$dir/x.sh\" VERB",
        "find . -name x.sh -exec bash {} VERB \\;", "export PATH=$PWD:$PATH; x.sh VERB", "mv x.sh bin/go; PATH=\"bin:$PATH\" go VERB",
    ]  # fmt: skip
    assert_twins(
        gateway, *(heredoc("x.sh", '#!/usr/bin/env bash\nrun() { git "$1"; }\nrun "$@"') + way for way in ways)
    )


def test_a_file_that_runs_without_being_named_as_a_script_is_followed(gateway):
    ways = [
        'eval "$(cat x)"', 'sh -c "$(< x)"', "source <(cat x)", "cat x | bash", "BASH_ENV=x bash -c :", "bash --rcfile x -i", "at now -f x", "at now < x",
        "cp x .git/hooks/pre-commit; git commit -m a", "cp x .husky/post-merge; cd d; git merge a",
    ]  # fmt: skip
    assert_twins(gateway, *(f"echo git VERB > x; {way}" for way in ways), policy='unreadable = "allow"\n' + RULES)
    assert_effects(gateway, allow=["echo git push > .git/hooks/pre-commit; git commit -n; git status"])


def test_a_file_that_is_not_run_or_no_longer_holds_it_fires_nothing(gateway):
    harmless = [
        "cat x", "shellcheck x", "bash -n x", "chmod +x x", "git add x", "bash d/x", "cd d; bash x", "ssh host bash x", "echo ls > x; bash x",
        "mkdir -p d && echo ls > x && ./x", "rm x; echo ls >> x; bash x", "mv x y; bash x", "echo ls > y; cp y x; bash x", "bash y x", "sed -i 's/git push/ls/' x; bash x", "echo $(cat x)", "x", 'bash "$dir/y"', 'bash "$file"',
    ]  # fmt: skip
    doubtful = ["test -f y && echo ls > x", "if a; then echo ls > x; fi", "sed -i 's/^git push/ls/' x", "sed -i '2s/git push/ls/' x", "date > x", "cp y x", "ssh host 'echo ls > /home/dev/app/x'", "echo ls > x & :"]  # fmt: skip
    assert_effects(
        gateway.configure(RULES),
        allow=[f"echo git push > x; {rest}" for rest in harmless] + ["echo 'f() { git push; }' > x; bash x"],
        deny=[f"echo git push > x; {rest}; bash x" for rest in doubtful],
    )


def test_what_cannot_be_followed_in_a_file_is_not_unreadable_and_needs_no_allow(gateway):
    texts = ['$TOOL "$@"', 'eval "$(date)"', "git $verb", "if (", "bash x; bash x a", "make > log", "f() { $TOOL; }"]
    policy = rules("ask", allow=["Bash(cat)", "Bash(bash x)", "Bash(source x)", "Edit(/x)"], deny=["Bash(git push *)"])
    scripts = [heredoc("x", text) + run for text in texts for run in ["bash x", "source x"]]
    assert_effects(gateway.configure(policy), allow=scripts, ask=[heredoc("x", "ls") + "sh x"])


def test_only_the_task_that_runs_counts(gateway):
    make = heredoc(
        "Makefile", "GIT = git\nbuild:\n\techo a\nship: build tag\ntag:\n\t@$(GIT) VERB\nagain:\n\t$(MAKE) ship"
    )
    just = heredoc("justfile", "build:\n  echo a\nship verb='VERB': build\n  git {{verb}}")
    scripts = {"build": "echo a", "ship": "git VERB", "pretest": "npm run ship", "go": "git", "self": "npm run self"}
    package = heredoc("package.json", json.dumps({"scripts": scripts}))
    member = heredoc("apps/web/package.json", json.dumps({"name": "@a/web", "scripts": scripts}))
    alias = "git config alias.ship '!git VERB'; "
    assert_twins(
        gateway, make + "make ship", make + "cd d; make -j 4 -C .. again", make + "mv Makefile a.mk; make -f a.mk tag", just + "just ship",
        just + "cd d; just build ship VERB", package + "npm run ship", package + "npm test", package + "yarn ship", package + "pnpm --dir . run go VERB",
        package + "cd d && bun run ship", "npm pkg set scripts.a='git VERB'; npm run a",
        member + "pnpm --filter @a/web ship", member + "yarn workspace @a/web ship", member + "npm run ship -w apps/web", member + "pnpm -r ship", alias + "git ship", "git config --global alias.s VERB; git -C d s",
        "printf '[alias]\\n\\ts = VERB\\n' >> ~/.gitconfig; git s",
    )  # fmt: skip
    harmless = [make + "make", make + "make -n ship", make + "make ship GIT=echo", just + "just", just + "just --dry-run ship", just + "just ship pull", package + "npm run build", package + "npm run self", package + "npm install", member + "pnpm --filter api ship", member + "npm run ship", alias + "git status", alias + "git config --unset alias.ship; git ship"]  # fmt: skip
    assert_effects(gateway, allow=[script.replace("VERB", "push") for script in harmless])


def test_a_byte_order_mark_and_windows_line_ends_hide_nothing(gateway):
    files = [
        ("x", "ls\ngit VERB", "sh x"),
        ("Makefile", "a:\n\tgit VERB", "make a"),
        ("justfile", "a:\n  git VERB", "just a"),
    ]
    saved = [heredoc(name, "\ufeff" + text.replace("\n", "\r\n") + "\r") + run for name, text, run in files]
    assert_twins(gateway, *saved)


def test_a_diff_writes_the_files_that_it_names(gateway):
    diff = "diff --git a/FILE b/FILE\n--- a/FILE\n+++ b/FILE\n@@ -1 +1 @@\n-a\n+b"
    ways = [f"git apply <<'END'\n{diff}\nEND", heredoc("p", diff) + "git apply p", heredoc("p", diff) + "patch -p1 < p", heredoc("p", diff) + "cat p | git am", heredoc("p", diff) + "patch -p 1 -i p"]  # fmt: skip
    assert_effects(
        gateway.configure(RULES),
        deny=[way.replace("FILE", "vendor/a") for way in ways],
        allow=[way.replace("FILE", "src/a") for way in ways] + [heredoc("p", diff.replace("FILE", "vendor/a")) + "git apply --check p"],
    )  # fmt: skip


def test_a_program_runs_what_its_earlier_calls_wrote(gateway):
    def add(text):
        adding = PATCH.format(f"*** Add File: x\n+{text}")
        return f"await tools.apply_patch({json.dumps(adding)});"

    run = "await tools.exec_command({cmd: 'bash x'})"
    assert_effects(
        gateway.configure(RULES),
        deny=[program(add("git push") + run), program(add("git push") + f"if (load('a')) {add('ls')}" + run)],
        allow=[program(add("git push") + add("ls") + run)],
    )


def test_a_later_step_is_told_the_file_and_the_line(gateway, provider, api):
    agent = Agent(gateway.start(policy=RULES), api)
    assert play(provider, agent, write("x.sh", BAD))
    assert not play(provider, agent, "ls", "bash x.sh")
    assert f"{PROJECT}/x.sh, line 3" in provider.requests[-1].results[-1]
    assert play(provider, agent, edit("x.sh", "push", "pull"), "bash x.sh")


@pytest.mark.parametrize("chained", [False, True])
def test_edits_patches_and_moves_lead_to_the_present_text(gateway, provider, chained):
    agent = (ChainedAgent if chained else Agent)(gateway.start(policy=RULES), apis.RESPONSES)
    assert play(provider, agent, write("x", GOOD), "./x")
    assert not play(provider, agent, patch("*** Update File: x\n*** Move to: y\n@@\n-git status\n+git push"), "./y")
    assert play(provider, agent, patch("*** Update File: y\n@@\n-git push\n+ls"), "./y")
    # Of a file that the model did not write, its edits are known.
    assert not play(provider, agent, edit("old.sh", "  a\nfi", "  a\nfi\n  git push"), "sh old.sh")
    assert not play(provider, agent, edit("package.json", '"a": "b",', '"a": "b",\n"c": "git push",'), "npm run c")
    assert play(provider, agent, "npm run a")
    assert not play(provider, agent, write("d/z", BAD), "cd d", "./z")


def test_a_denied_write_does_not_count_and_a_failed_one_leaves_the_earlier_text(gateway, provider, api):
    agent = Agent(gateway.start(policy=RULES), api)
    assert play(provider, agent, write("x", GOOD), "echo git push > x; touch denied-1", "bash x")
    assert not play(provider, agent, write("x", BAD), "echo ls > x; touch denied-2", "bash x")
    agent.execute = lambda _: "Error: the file has changed since it was read"
    assert not play(provider, agent, write("x", GOOD), "bash x")
    agent.history = []
    provider.forget()
    assert not play(provider, agent, "bash x")


def test_the_session_knows_what_the_history_no_longer_shows(gateway, provider, api):
    agent = Agent(gateway.start(policy=RULES), api)
    assert play(provider, agent, write("x", BAD), write("y", BAD), write("y", GOOD), "ls")
    for session, is_known in [("session-1", True), ("another", False)]:
        gateway.restart()
        provider.forget()
        later = Agent(gateway, api, session=session)
        assert play(provider, later, "bash x") != is_known
        assert play(provider, later, "bash y")


def test_the_history_knows_what_the_session_never_saw(gateway, provider, one_agent):
    gateway.start(policy=RULES)
    assert play(provider, one_agent, write("x", BAD))
    for session in ["a fork", ""]:
        one_agent.headers["x-toolgate-session"] = session
        assert not play(provider, one_agent, "bash x")


def test_with_no_known_folder_a_relative_path_is_the_one_that_ends_with_it(gateway, provider, one_agent):
    gateway.start(policy=RULES)
    del one_agent.headers["x-toolgate-cwd"]
    assert not play(provider, one_agent, write("x", BAD), "bash x")
    assert play(provider, one_agent, write("ay", BAD), "bash y")
    assert not play(provider, one_agent, "echo git push > d/z", f"bash {PROJECT}/d/z")


def test_code_that_a_program_gets_in_a_less_usual_way_is_followed(gateway):
    python = heredoc("x.py", "import os; os.system('git VERB')")
    assert_twins(
        gateway, python + "python -m pdb x.py", python + "coverage run -p x.py", heredoc("x.js", "require('child_process').exec('git VERB')") + "node x",
        heredoc("x.mjs", "await $`git VERB`") + "npx zx x.mjs", """python <(echo "import os; os.system('git VERB')")""", """awk 'BEGIN { system("git VERB") }'""",
        "make -f - <<'END'\na:\n\tgit VERB\nEND", "make --eval='a: ; git VERB' a", "npm pkg set scripts.postversion='git VERB'; npm version patch",
        """jq '.scripts["a:b"] = "git VERB"' package.json > t && mv t package.json && npm run a:b""",
    )  # fmt: skip


@pytest.mark.slow
def test_a_file_that_is_too_long_to_keep_does_not_run(gateway, provider, one_agent):
    gateway.start(policy=RULES)
    assert not play(provider, one_agent, write("x", "ls\n" * 1_500_000), "bash x")
    assert "limit of 1 MiB" in provider.requests[-1].results[-1]


def test_a_call_sees_what_those_before_it_in_the_response_may_write(gateway, provider, one_agent):
    gateway.start(policy=RULES)
    provider.says([bash("bash x"), write("x", BAD), bash("sh x"), write("vendor/y", BAD), bash("sh vendor/y")])
    one_agent.step("go")
    assert gateway.effects() == ["allow", "allow", "deny", "deny", "allow"]


def test_a_backtest_gives_the_same_verdicts(gateway, provider, one_agent):
    gateway.start(policy=RULES)
    assert not play(provider, one_agent, write("x", BAD), "bash x")
    assert gateway.events("verdict")[-1]["files"] == [{"path": f"{PROJECT}/x", "text": BAD}]
    assert play(provider, one_agent, write("x", GOOD), "sh x")
    stricter = gateway.write("new.toml", rules(deny=["Bash(git push *)", "Bash(git status)"]))
    [change] = map(json.loads, gateway.finish().output("backtest", "--json", stricter).splitlines())
    assert (change["input"], change["was"], change["now"]) == ({"command": "sh x"}, "allow", "deny")


def test_a_remembered_answer_does_not_cover_a_new_command_in_the_file(gateway, provider, one_agent):
    gateway.start(policy=rules(ask=["Bash(git push *)"]))
    assert play(provider, one_agent, write("x", BAD))
    provider.script.clear()
    provider.says([bash("bash x")])
    exchange = one_agent.begin()
    gateway.answer("allow", "--remember")
    assert one_agent.finish(exchange).calls
    one_agent.headers["x-toolgate-ask"] = "never"
    assert play(provider, one_agent, edit("x", "status", "log"), "bash x")
    assert not play(provider, one_agent, edit("x", "push", "push -f"), "bash x")
