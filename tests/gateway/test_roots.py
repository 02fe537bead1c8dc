"""A path rule means the same from every folder. Only git is run here. The verdicts are model-labelled."""

import json
import os
import shutil
from urllib.parse import quote

import pytest

from harness.exchange import send
from harness.gateway import KEYS
from harness.rules import assert_effects, call, read, rules, use_packs, write
from harness.script import Call, Text, bash
from harness.workspace import git

VENDOR = rules(deny=["Edit(/vendor/)"]) + 'except = ["Edit(/vendor/README)"]\n'
SHOP, API = "/home/dev/code/shop", "/home/dev/code/shop/api"


def shell(command, cwd):
    return call("Bash", {"command": command}, cwd=str(cwd))


def repository(gateway, folder):
    git(gateway, "init", folder)
    gateway.write(folder / "api/a", "")
    git(gateway, "-C", folder, "add", ".")
    git(gateway, "-C", folder, "commit", "-m", "a")
    return folder


@pytest.fixture
def shop(gateway):
    """A repository with a worktree beside it, and one inside it."""
    shop = repository(gateway, gateway.folder / "code/shop")
    git(gateway, "-C", shop, "worktree", "add", "../beside")
    git(gateway, "-C", shop, "worktree", "add", ".trees/inside")
    return shop


def play(gateway, provider, agent, *steps):
    """The effects of all the calls so far. A step is a list of calls."""
    for calls in steps:
        provider.script.clear()
        provider.says(calls, [Text("No way.")])
        agent.step("go on")
    return gateway.effects()


def writing(path):
    return Call("Write", {"file_path": str(path), "content": ""})


def test_a_deny_holds_in_the_repository_and_each_worktree_from_any_of_them(gateway, shop):
    trees = [shop, shop.parent / "beside", shop / ".trees/inside"]
    pairs = [(tree, {"cwd": str(start / folder)}) for tree in trees for start in trees for folder in ["", "api"]]
    others = ["vendor/README", "src/vendor/a", "../vendor/a", "../other/vendor/a"]
    assert_effects(
        gateway.configure(VENDOR),
        deny=[write(tree / "vendor/a", **here) for tree, here in pairs]
        + [write(tree / "api/vendor/a", cwd=str(shop / "api")) for tree in trees]
        + [shell(command, shop / "api") for command in ["cd .. && touch vendor/a", "rm -r ../../beside", "rm ../v*/a"]],
        allow=[write(tree / name, **here) for tree, here in pairs for name in others]
        + [write(shop / "api/vendor/a", cwd=str(shop))],
    )


def test_the_roots_are_found_however_git_keeps_them(gateway, shop):
    code, library = shop.parent, repository(gateway, gateway.folder / "library")
    git(gateway, "-C", shop, "-c", "protocol.file.allow=always", "submodule", "add", library, "libs/a")
    git(gateway, "-C", shop / "libs/a", "worktree", "add", code / "of-library")
    git(gateway, "clone", "--bare", library, code / "bare.git")
    git(gateway, "-C", code / "bare.git", "worktree", "add", "../one")
    git(gateway, "-C", code / "bare.git", "worktree", "add", "../two")
    git(gateway, "clone", "--separate-git-dir", code / "apart.git", library, code / "apart")
    git(gateway, "init", shop / "fresh")
    (shop / ".git/worktrees/beside/gitdir").write_text("../../../../beside/.git\r\n")
    (code / "beside/.git").write_text("\ufeffgitdir: ../shop/.git/worktrees/beside\r\n")
    (code / "link").symlink_to(shop)
    roots = {
        "shop/libs/a/api": ["shop/libs/a", "shop", "of-library", "beside"],
        "of-library/api": ["of-library", "shop/libs/a"],
        "one/api": ["one", "two"],
        "apart/api": ["apart"],
        "shop/fresh": ["shop"],
        "beside/api": ["shop"],
        "link/api": ["link", "shop", "beside"],
    }
    pairs = [(code / root, {"cwd": str(code / start)}) for start, own in roots.items() for root in own]
    assert_effects(
        gateway.configure(VENDOR),
        deny=[write(root / "vendor/a", **here) for root, here in pairs],
        allow=[write(root / "vendor/README", **here) for root, here in pairs]
        + [write(shop / "libs/a/vendor/a", cwd=str(shop)), write(code / "vendor/a", cwd=str(code / "one"))],
    )


def test_what_only_looks_like_a_root_is_none(gateway, shop):
    home, code = gateway.folder / "home", shop.parent
    git(gateway, "init", home)
    for folder in [home / "notes", code / "plain/api", code / "piped/api"]:
        folder.mkdir(parents=True)
    os.mkfifo(code / "piped/.git")
    gateway.write(shop / ".git/worktrees/forged/gitdir", f"{code}/plain/.git")
    shutil.rmtree(code / "beside")
    starts = [(home, home / "notes"), (code / "plain", code / "plain/api"), (code / "piped", code / "piped/api")]
    starts += [(code / "plain", shop), (code / "beside", shop)]
    assert_effects(gateway.configure(VENDOR), allow=[write(root / "vendor/a", cwd=str(cwd)) for root, cwd in starts])


def test_no_number_of_worktrees_hides_one(gateway, shop):
    for number in range(300):
        own = gateway.write(shop / f".git/worktrees/{number}/gitdir", f"{shop.parent}/{number}/.git").parent
        gateway.write(shop.parent / f"{number}/.git", f"gitdir: {own}")
    here = {"cwd": str(shop / "api")}
    assert_effects(
        gateway.configure(VENDOR),
        deny=[write("../../299/vendor/a", **here), write("../vendor/a", **here), shell("rm ../../2*/vendor/a", shop / "api")],
        allow=[write("../../299/a", **here)],
    )  # fmt: skip


def test_an_allow_keeps_its_meaning_and_no_root_lifts_a_deny_outside_the_project(gateway, shop):
    here = {"cwd": str(shop / "api")}
    assert_effects(
        gateway.configure(rules("ask", allow=["Edit(/src/**)"]) + 'except = ["Edit(/api/**)"]'),
        allow=[write("src/a", **here), write("src/a", cwd=API)],
        ask=[write("../src/a", **here), write("../../beside/api/src/a", **here), write("../src/a", cwd=API)],
    )
    assert_effects(use_packs(gateway, "workspace-write"), deny=[write("../a", cwd=API)], allow=[write("a", cwd=API)])
    assert_effects(
        gateway.configure(rules(deny=["Edit(//**)"]) + 'except = ["Edit(/**)"]'),
        deny=[write("../a", **here), write("../../beside/api/a", **here)],
        allow=[write("a", **here)],
    )
    assert_effects(
        gateway.configure(rules(deny=["Edit(/**)"]) + 'except = ["Edit(/src/**)"]'),
        deny=[write("../a", **here), write(".trees/inside/a", cwd=str(shop))],
        allow=[write("src/a", **here), write("../src/a", **here), write(".trees/inside/src/a", cwd=str(shop))],
    )


def test_conditions_see_the_known_roots_and_no_guess(gateway, shop):
    when = "when = '!roots.exists(root, action.path.startsWith(root + \"/\")) || roots[0] != project'"
    here = {"cwd": str(shop / "api")}
    assert_effects(
        gateway.configure(rules(deny=["Edit"]) + when),
        deny=[write("../../a", **here), write("../a", cwd=API), shell("git worktree add ../x && touch ../x/a", shop)],
        allow=[write("a", **here), write("../a", **here), write("../../beside/a", **here), write("a", cwd=API)],
    )


def test_where_the_roots_are_unknown_any_ancestor_below_home_may_be_one(gateway, shop):
    assert_effects(
        gateway.configure(VENDOR),
        deny=[
            write("../vendor/a", cwd=API), write("../../vendor/a", cwd=API), write("../vendor/README", cwd=API), write("../vendor/a", cwd="/srv/shop/api"),
            write("..\\vendor\\a", cwd="C:\\Users\\dev\\shop\\api"), write(shop.parent / "vendor/a", cwd=str(shop), principal="ann"),
        ],
        allow=[
            write("vendor/README", cwd=API), write("~/vendor/a", cwd=API), write("/home/vendor/a", cwd=API), write("/vendor/a", cwd="/srv/shop"),
            write("../web/vendor/a", cwd=API), write("a", cwd=f"{SHOP}/vendor/lib"), write("C:\\vendor\\a", cwd="C:\\shop\\api"),
        ],
    )  # fmt: skip
    assert_effects(
        gateway.configure(rules(deny=["Edit(/api/*)", "Edit(/shop/**)", "Read(code)", "Read(.env)", "Edit(/api/gen/)"])),
        deny=[write("gen/a", cwd=API), read("../.env", cwd=API), write("api/a", cwd=API)],
        allow=[write("a", cwd=API), read("a", cwd=API), read("~/.env", cwd=API)],
    )  # fmt: skip
    assert_effects(gateway.configure(VENDOR), deny=[write("a", cwd=str(gateway.write(shop / "vendor/a", "").parent))])


def test_the_baseline_keeps_the_history_from_every_folder(gateway, shop):
    def nowhere(command):
        return {"tool": "Bash", "input": {"command": command}}

    for command, effect in [("rm -rf ../.git", "ask"), ("cd .. && rm -r .git", "ask"), ("rm -f ../.git/index.lock", "allow")]:  # fmt: skip
        assert_effects(use_packs(gateway, "baseline"), **{effect: [shell(command, API), shell(command, shop / "api")]})
    assert_effects(
        gateway,
        ask=map(nowhere, ["rm -rf .git", "rm -rf ./.git/", "rm -rf ../.git", "rm -rf .", "rm -rf *", "rm -rf .git/*"]),
        allow=map(nowhere, ["rm -rf build", "rm -rf .gitlab", "rm .git/index.lock", "cd build && rm -rf *", "rm *.o", "rm /tmp/a"]),
    )  # fmt: skip


def test_a_worktree_counts_in_the_call_that_adds_it(gateway, shop):
    ways = [
        "git worktree add ../new && cd ../new", "git worktree add -b topic ../new main; cd ../new", "git worktree add -f --lock --reason a -- ../new; cd ../new",
        "git -C api worktree add -fB a ../../new; cd ../new", "d=/tmp/new; git worktree add --detach $d; cd $d", "git worktree move ../beside ../new; cd ../new",
    ]  # fmt: skip
    others = ["git worktree list; cd ../new", "echo git worktree add ../new; cd ../new", "git -C /srv worktree add /srv/new; cd /srv/new"]  # fmt: skip
    assert_effects(
        gateway.configure(VENDOR),
        deny=[shell(f"{way}; touch vendor/a", cwd) for way in ways for cwd in [shop, SHOP]],
        allow=[shell(f"{way}; touch a vendor/README", cwd) for way in ways for cwd in [shop, SHOP]]
        + [shell(f"{way}; touch vendor/a", shop) for way in others]
        + [shell("rm -rf /tmp/new; git worktree add /tmp/new", shop)],
    )


def test_a_worktree_counts_from_the_moment_that_a_session_adds_it(gateway, provider, one_agent, shop):
    gateway.start(policy=VENDOR)
    one_agent.headers["x-toolgate-cwd"], new = str(shop), shop.parent / "new"
    assert play(gateway, provider, one_agent, [writing(new / "vendor/a")]) == ["allow"]
    git(gateway, "-C", shop, "worktree", "add", new)
    together = [bash("git worktree add ../next"), writing("../next/vendor/a"), writing("../next/a")]
    effects = play(gateway, provider, one_agent, [writing(new / "vendor/a")], together)
    assert effects[1:] == ["deny", "allow", "deny", "allow"]


def test_the_history_shows_a_worktree_that_is_on_no_disk(gateway, provider, agent):
    gateway.start(policy=VENDOR)
    agent.headers["x-toolgate-cwd"] = SHOP
    steps = [writing("/tmp/new/vendor/a"), bash("git worktree add /tmp/new"), writing("/tmp/new/vendor/a")]
    assert play(gateway, provider, agent, *([step] for step in steps)) == ["allow", "allow", "deny"]


@pytest.mark.parametrize("is_on_disk", [True, False])
def test_a_deny_follows_an_agent_that_changes_its_folder(gateway, provider, one_agent, shop, is_on_disk):
    gateway.start(policy=VENDOR)
    other = repository(gateway, gateway.folder / "other") if is_on_disk else "/home/dev/other"
    one_agent.headers.pop("x-toolgate-cwd", None)
    one_agent.headers["user-agent"] = "claude-cli/2.1.0"
    for folder in [f"{shop if is_on_disk else SHOP}/api", f"{other}/api"]:
        provider.says([bash("touch ../vendor/a"), bash("touch ../a")])
        one_agent.step(f" - Primary working directory: {folder}")
    assert gateway.effects() == ["deny", "allow"] * 2 and gateway.events("verdict")[-1]["cwd"] == f"{other}/api"


def test_stated_roots_take_the_place_of_guesses_and_are_not_forwarded(gateway, provider, one_agent):
    gateway.start(policy=VENDOR)
    stated = [SHOP, quote("/srv/a, b"), "relative", "/", "/home/dev", "/long" * 1000]
    one_agent.headers |= {"x-toolgate-cwd": API, "x-toolgate-roots": ",".join(stated)}
    names = ["../vendor/a", "/srv/a, b/vendor/a", "../vendor/README", "../../vendor/a", "/vendor/a", "~/vendor/a"]
    assert play(gateway, provider, one_agent, [*map(writing, names)]) == ["deny"] * 2 + ["allow"] * 4
    assert gateway.events("verdict")[0]["roots"] == {"known": [SHOP, "/srv/a, b"]}
    assert "x-toolgate-roots" not in provider.requests[0].headers


def test_run_sends_the_roots_to_a_gateway_that_cannot_look_them_up(gateway, provider, shop):
    gateway.start(policy=VENDOR, settings=KEYS)
    key, address = gateway.key("ann"), f"http://127.0.0.1:{gateway.port}"
    options = {"env": {"TOOLGATE_KEY": key}, "cwd": shop / "api"}
    agent = gateway.write("claude", '#!/bin/sh\necho "$ANTHROPIC_CUSTOM_HEADERS"')
    assert f"x-toolgate-roots: {shop}," in gateway.output("--gateway", address, "run", "--", agent, **options)
    command = ["--gateway", address, "run", "--no-ask", "--", "printenv", "OPENAI_BASE_URL"]
    # What follows the relay's address and its pass.
    path = "/" + gateway.output(*command, **options).strip().split("/", 4)[4] + "/responses"
    provider.says([writing(shop.parent / name) for name in ["beside/vendor/a", "beside/api/vendor/a", "vendor/a"]])
    headers = {"x-toolgate-key": key, "x-toolgate-cwd": str(shop / "api")}
    assert send(gateway.port, path, {"input": "hi"}, headers).done().status == 200
    assert gateway.effects() == ["deny", "deny", "allow"] and provider.requests[0].path == "/v1/responses"


def test_a_backtest_gives_the_same_verdicts_once_the_roots_are_gone(gateway, provider, one_agent, shop):
    gateway.start(policy=VENDOR)
    one_agent.headers["x-toolgate-cwd"] = str(shop / "api")
    names = ["../../beside/vendor/a", "../../vendor/a", "../../beside/docs/a"]
    assert play(gateway, provider, one_agent, [*map(writing, names), bash("make")]) == ["deny"] + ["allow"] * 3
    assert "roots" not in gateway.events("verdict")[-1]
    shutil.rmtree(shop.parent)
    stricter = gateway.write("new.toml", rules(deny=["Edit(/vendor/)", "Edit(/docs/)"]))
    [change] = map(json.loads, gateway.finish().output("backtest", "--json", stricter).splitlines())
    assert (change["input"]["file_path"], change["now"]) == (names[2], "deny")


WIDE = ["Read(**/*secret*)", "Read(*credentials*)", "Read(*.pem)", "Read(id_rsa*)", "Read(**/private/**)", "Read(.env*)"]  # fmt: skip


def test_under_a_deny_for_every_folder_only_a_glob_that_aims_at_its_files_fires(gateway):
    assert_effects(
        gateway.configure(rules(deny=[*WIDE, "Read(/config/*token*)"])),
        allow=[
            "wc -l src/*.rs", "cat *.md", "cat *.c *.h *.ts *.sh", "grep -n a tests/test_*.py", "head README*", "cat */package.json", "cat src/**/*.test.*",
            "grep a *_test.go", "cat docs/*guide*", "cat t*.py", "for f in migrations/00?_*.sql; do cat $f; done", "cat src/*/mod.rs",
        ],
        deny=[
            "cat *secret*", "cat sec*", "cat *ecre*", "cat my_sec*.txt", "cat *ret.txt", "cat secre?.txt", "cat [s]ecret.txt", "cat aws-cred*", "cat *.pem", "cat *.p*",
            "cat server.p?m", "cat server.*", "cat keys/*", "cat *.*", "cat id_*", "cat id_r*.pub", "cat .e*", "cat priv*/a", "cat private/*.md", "cat config/*.yml",
        ],
    )  # fmt: skip


def test_on_a_local_disk_a_glob_fires_by_the_files_that_it_names(gateway):
    for name in ["src/a.rs", "src/deep/b.rs", "app/a.py", "app/my_secret.py", "keys/a.pem", "lib/private/a.md"]:
        gateway.write(f"shop/{name}", "")
    here = gateway.folder / "shop"
    assert_effects(
        gateway.configure(rules(deny=WIDE)),
        allow=[shell(f"cat {glob}", here) for glob in ["src/*", "src/*/*", "*/*.rs", "app/a*", "app/*.md"]],
        deny=[shell(f"cat {glob}", here) for glob in ["app/*.py", "*/*.py", "keys/a*", "lib/*/a.md", "src/*.pem", "new/*"]],
    )  # fmt: skip
