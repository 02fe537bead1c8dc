"""A developer's machine beside a team's gateway."""

import re
import shutil
import subprocess

from .exchange import Watched
from .gateway import KEYS, Gateway
from .oidc import IdentityProvider
from .servers import free_port

HELD_KEY = "held-key-1"


def start_team(folder, provider, settings=KEYS, **configuration):
    """A gateway that has to know who is calling, and holds the provider's key."""
    team = Gateway(folder / "team", provider)
    team.write("held", HELD_KEY)
    team.listen = f"127.0.0.1:{free_port()}"
    team.start(settings=settings, **{"upstream": 'key_file = "held"'} | configuration)
    team.url = f"http://127.0.0.1:{team.port}"
    return team


def use_team(laptop, team):
    """The laptop then has no configuration, and no key of a provider."""
    laptop.config.write_text("")
    laptop.env = {name: value for name, value in laptop.env.items() if not name.endswith("API_KEY")}
    laptop.env["TOOLGATE_URL"] = team.url


def sign_in_to_team(laptop, request, seconds):
    """As ann, with tokens that the gateway refuses after `seconds`. Returns the identity provider and the gateway."""
    issuer = IdentityProvider({"ann": ["dev"]}, seconds=seconds, backdated=30)
    request.addfinalizer(issuer.close)
    team = start_team(laptop.folder, laptop.provider, issuer.settings())
    request.addfinalizer(team.stop)
    use_team(laptop, team)
    issuer.login(laptop, "ann")
    return issuer, team


def start_relay(laptop, request):
    relay = laptop.spawn("relay", "--port", str(free_port()), stdout=subprocess.PIPE)
    request.addfinalizer(lambda: (relay.kill(), relay.wait()))
    Watched().follow(relay.stdout).wait_for("relaying")


def printed_json(instructions):
    return re.search(r"(?ms)^    \{$.*?^    \}$", instructions)[0]


def with_own_etc(laptop):
    """Its commands then run as root of a namespace whose /etc is the laptop's folder `etc`."""
    (laptop.folder / "etc").mkdir()
    for name in ["passwd", "group", "hosts"]:
        shutil.copy(f"/etc/{name}", laptop.folder / "etc")
    mount = f'{shutil.which("mount")} -n --bind "$0" /etc && exec "$@"'
    laptop.prefix = [
        shutil.which("unshare"),
        "--map-root-user",
        "--mount",
        "/bin/sh",
        "-c",
        mount,
        laptop.folder / "etc",
    ]


def install_managed(laptop, agent):
    """Returns the file, which is where `connect` says that it belongs."""
    done = laptop.run("connect", "--managed", agent)
    assert done.returncode == 0, done.stderr
    return laptop.write(re.search(r"Linux +/(\S+)", done.stderr)[1], done.stdout)


def start_plainly(laptop, command, env=None, **options):
    """An agent without `toolgate run`."""
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 90, **options}
    return subprocess.run([*laptop.prefix, *command], env=laptop.env | (env or {}), check=False, **options)
