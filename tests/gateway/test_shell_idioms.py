"""Hosts that commands reach, lists of commands, and idioms that look computed. The verdicts are model-labelled."""

from harness.rules import assert_effects, rules

PUSH = rules(deny=["Bash(git push *)", "Delete(/vendor)"])


def test_a_fetch_deny_holds_for_the_programs_that_fetch(gateway):
    ways = [
        "curl https://HOST/a", "curl -sSL HOST", "curl -s -o a --connect-timeout 5 'http://u:p@HOST:8080/?a=b'", "curl --url https://HOST",
        "curl a.test HOST", "curl -x HOST:3128 a.test", "curl 'https://{a.test,HOST}/x'", "curl https://HOST?a=b", "curl \"https://HOST/$(date)\"",
        "curl https://HOST$path", "curl \"https://$region.HOST/a\"", "u=https://HOST; curl $u/a", "curl 'https://a.test\\@HOST/'", "curl HTTPS://HOST./",
        "wget -qO- HOST/a", "wget --tries 3 ftp://HOST", "http POST HOST/a b=c", "xh https://HOST", "aria2c -x 4 https://HOST/a", "lynx -dump HOST",
        "nc -w 3 HOST 80", "telnet HOST", "socat - TCP:HOST:80,crlf", "openssl s_client -connect HOST:443", "echo a > /dev/tcp/HOST/80",
        "echo https://HOST | xargs curl", "sudo timeout 5 curl HOST", "echo curl HOST > x; sh x", "busybox wget HOST", "ssh box curl HOST",
    ]  # fmt: skip
    mentions = [
        "echo https://evil.test", "curl -H 'Referer: https://evil.test' a.test", "curl -e https://evil.test a.test", "curl a.test/evil.test",
        "curl 'a.test?to=https://evil.test'", "curl https://evil.test@a.test", "curl -d u=https://evil.test a.test", "curl -o evil.test a.test",
        "http a.test to=evil.test", "nc -l 80", "curl https://evil.test.a.test", "curl notevil.test", 'curl "$url"', "grep evil.test a",
    ]  # fmt: skip
    assert_effects(
        gateway.configure(rules(deny=["WebFetch(domain:evil.test)", "WebFetch(domain:*.evil.test)"])),
        deny=[way.replace("HOST", "evil.test") for way in ways],
        allow=[way.replace("HOST", "good.test") for way in ways] + mentions,
    )


def test_a_list_of_permitted_hosts_holds_for_them_too(gateway):
    policy = "[[rules]]\nmatch = ['WebFetch']\nexcept = ['WebFetch(domain:docs.rs)', 'WebFetch(domain:localhost)']\neffect = 'deny'"
    assert_effects(
        gateway.configure(policy),
        deny=["curl a.test", "curl -s intranet", 'curl -s "$url"', "curl https://docs.rs$rest", "curl 10.0.0.1", "curl 'http://[::2]:80'"],
        allow=[
            "curl --retry-delay 2 --max-redirs 3 --tls-max 1.2 https://docs.rs/$crate", "curl --version", "curl -s localhost:3000", "http :3000/a",
            "wget --timeout 5 --progress dot docs.rs", "curl file:///tmp/a",
        ],
    )  # fmt: skip


def test_a_fetch_by_a_command_needs_no_allow(gateway):
    assert_effects(gateway.configure(rules("ask", allow=["Bash(curl *)"])), allow=["curl a.test"], ask=["wget a.test"])


def test_each_command_that_xargs_and_parallel_make_is_seen(gateway):
    ways = [
        "echo \"'git VERB'\" | xargs bash -c", "echo 'git VERB' | xargs -0 sh -c", "echo 'git VERB' | xargs -d '\\n' -n1 bash -c",
        "printf 'status\\nVERB\\n' | xargs -n 1 git", "printf 'log -1\\nVERB a\\n' | xargs -L1 git", "echo VERB | xargs bash -c 'git \"$@\"' _",
        "echo VERB | xargs bash -c 'git $0'", "ls | xargs -P4 -I% bash -c 'cd %; git VERB'",
        "parallel {} ::: ls 'git VERB'", "parallel {1} {2} ::: git ::: log VERB", "parallel git {2} {1} ::: a b ::: VERB", "parallel git {/.} ::: d/VERB.txt",
        "parallel -I @ git @ ::: VERB", "parallel -j4 --retries 2 --bar 'cd {} && git VERB' ::: a b", "ls | parallel git -C {} VERB",
        "parallel -q sh -c 'git VERB' ::: a", "parallel bash -c ::: 'git VERB'", "parallel -- ls 'git VERB'", "parallel git -- log VERB",
        "echo 'git VERB' | parallel", "parallel <<'END'\nls\ngit VERB\nEND", "sem -j2 git VERB",
    ]  # fmt: skip
    lists = ["xargs rm -r < list", "xargs -a list rm -r", "cat list | xargs -I{} rm -r {}", "parallel rm -r :::: list", "parallel -a list rm -r"]  # fmt: skip
    assert_effects(
        gateway.configure(PUSH),
        deny=[way.replace("VERB", "push") for way in ways] + [f"echo vendor > list; {way}" for way in lists],
        allow=[way.replace("VERB", "pull") for way in ways]
        + [f"echo build > list; {way}" for way in lists]
        + ["parallel echo ::: 'git push'", "parallel --dry-run git ::: push", "echo \"'a; git push'\" | xargs echo", "parallel echo {} ::: '; git push'"],
    )  # fmt: skip


def test_the_words_that_find_runs_are_not_its_own(gateway):
    assert_effects(
        gateway.configure(PUSH),
        allow=["find . -exec echo -delete \\;", "find vendor -exec echo -delete {} +", "find . -printf -delete"],
        deny=["find . -exec echo {} \\; -delete", "find . -exec echo {} + -delete", 'find . -exec echo "$end" -delete'],
    )


def test_evaluating_a_tools_settings_is_not_unreadable(gateway):
    printers = [
        "pyenv init -", "rbenv init - bash", "ssh-agent -s", "ssh-agent", "fnm env --use-on-cd", "/opt/homebrew/bin/brew shellenv", "direnv hook bash",
        "~/miniconda3/bin/conda shell.bash hook 2>/dev/null", "mise activate bash", "opam env --switch=5.1", "minikube -p a docker-env", "starship init bash",
        "kubectl completion bash", "aws configure export-credentials --format env", "dircolors -b", "micromamba shell hook -s bash",
    ]  # fmt: skip
    others = ["cat env", "rev init", "curl env", "ssh-agent echo a", "pyenv init - | rev", "zoxide init bash --cmd 'a;b'", "pyenv init $a", "git env", "A='a b' go env", "tool list"]  # fmt: skip
    assert_effects(
        gateway.configure(PUSH),
        allow=[form.format(own) for own in printers for form in ['eval "$({})" && ls', "eval `{}`", "source <({})"]],
        deny=['eval "$(pyenv init -)"; git push', 'eval "$(pyenv init -); git push"'],
        unreadable=[f'eval "$({own})"' for own in others]
        + ['echo echo a > pyenv; eval "$(./pyenv init -)"', 'echo a > env; eval "$(lz4cat env)"', 'pyenv() { date; }; eval "$(pyenv init -)"'],
    )  # fmt: skip


def test_a_program_in_a_computed_folder_is_known_by_its_name(gateway):
    folders = ["$(go env GOPATH)/bin", "`npm bin`", "$(brew --prefix llvm)/bin", "$(dirname $(which node))", '$(dirname "$0")', '"$(any thing)"', "$JAVA_HOME/bin", "$(pg_config --bindir)"]  # fmt: skip
    assert_effects(
        gateway.configure(PUSH),
        allow=[f"{folder}/git pull" for folder in folders] + ["ssh box 'T=/opt/git; timeout 5 $T pull'", "PY=$(command -v python3); $PY -V"],
        deny=[f"{folder}/git push" for folder in folders] + ["ssh box 'T=/opt/git; timeout 5 $T push'"],
        unreadable=["$(cat words)/ls", "$(go env GOPATH)", "$(GOPATH='git push ' go env GOPATH)/ls"],
    )  # fmt: skip


def test_a_local_variable_ends_with_its_function(gateway):
    local = ["local d=vendor", "local a d; d=vendor", "local d=a; g", "local d=vendor; test a || return"]
    outer = ["d=vendor", "d=vendor; local d=a", "a && local d; d=vendor", "(local d); d=vendor", "local -g d=vendor", "g", "local d=vendor; rm -r $d"]  # fmt: skip
    script = "g() {{ d=vendor; }}; f() {{ {}; }}; d=build; f; rm -r $d".format
    assert_effects(gateway.configure(PUSH), allow=[*map(script, local)], deny=[*map(script, outer)])


def test_a_program_that_a_tool_locates_is_known_by_its_name(gateway):
    locators = ["rustup which git", "pyenv which git", "xcrun --find git", "yarn bin git"]
    assert_effects(
        gateway.configure(PUSH),
        allow=[f"$({own}) pull" for own in locators] + ["$(uv python find) -V", "$(yarn bin)/jest"],
        deny=[f"$({own}) push" for own in locators]
        + ["""$(poetry env info -e) -c 'import os; os.system("git push")'"""],
    )


def test_a_delete_is_seen_behind_git_ls_and_fd(gateway):
    ways = ["git rm -r DIR", "ls -d DIR/* | xargs rm -rf"]
    assert_effects(
        gateway.configure(rules(deny=["Delete(/vendor)", "Edit(/gen/)"])),
        deny=[way.replace("DIR", "vendor") for way in ways] + ["fd -e o . gen -x rm"],
        allow=[way.replace("DIR", "build") for way in ways] + ["git rm -r --cached vendor", "fd -e o gen build -x rm"],
    )
