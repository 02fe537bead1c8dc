"""A real identity provider, npm's oidc-provider, and people who sign in at it. All of it stays on loopback."""

import html
import json
import os
import pathlib
import re
import subprocess
import urllib.parse

import pytest

from .exchange import Watched, send
from .gateway import BINARY, NO_METADATA, ROOT, Gateway
from .script import PATIENCE
from .servers import program

FOLDER = ROOT / "target/oidc"
CONSOLE_SECRET = "the console's: secret+"


class Browser:
    """One without scripts. It keeps cookies by name alone, and reaches nothing but loopback."""

    def __init__(self):
        self.cookies = {}

    @property
    def headers(self):
        return {"cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}

    def open(self, url, form=None):
        parts = urllib.parse.urlsplit(url)
        assert parts.hostname == "127.0.0.1", url
        body = None if form is None else urllib.parse.urlencode(form).encode()
        headers = self.headers | {"content-type": "application/x-www-form-urlencoded"}
        response = send(parts.port, f"{parts.path}?{parts.query}".rstrip("?"), body, headers, "POST" if body else "GET")
        self.cookies.update(line.split(";")[0].split("=", 1) for line in response.headers.get_all("set-cookie", []))
        return response

    def sign_in(self, url, name):
        """Goes through the provider's pages. Returns the address that it is sent back to, or None for a device."""
        issuer, form = urllib.parse.urlsplit(url).netloc, None
        while urllib.parse.urlsplit(url).netloc == issuer:
            response = self.open(url, form)
            page, form = html.unescape(response.body.decode()), None
            if "location" in response.headers:
                url = urllib.parse.urljoin(url, response.headers["location"])
            elif "Signed in." in page or "Refused." in page:
                return None
            else:
                assert response.status == 200 and "<form" in page, page
                form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', page)) or {"name": name}
                url = urllib.parse.urljoin(url, (re.findall(r'action="([^"]+)"', page) or [""])[0])
        return url


class Laptop:
    """A developer's machine: a home folder, with no configuration and no variables of toolgate's."""

    run, output = Gateway.run, Gateway.output

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.env = folder, {"PATH": str(folder / "bin"), "HOME": str(folder), **NO_METADATA}

    def spawn(self, *arguments, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "cwd": self.folder, **options}
        return subprocess.Popen([BINARY, *arguments], env=self.env | (env or {}), text=True, **options)


class IdentityProvider:
    """`people` maps each name to its groups. Tokens last `seconds`, and refresh tokens are rotated.

    A gateway takes a token for 30 s past its expiry. With `backdated=30`, it refuses one after `seconds`.
    `consoles` are the addresses of admin ports, of which those on http://127.0.0.1 need not be listed.
    """

    def __init__(self, people, seconds=600, consoles=(), backdated=0):
        if not (FOLDER / "installed").exists():
            pytest.skip("not installed: oidc-provider; run tests/install-oidc")
        options = {"people": people, "seconds": seconds, "consoles": list(consoles), "backdated": backdated}
        options |= {"folder": str(FOLDER), "secret": CONSOLE_SECRET, "omits": []}
        script = pathlib.Path(__file__).with_name("oidc_provider.mjs")
        self.process = subprocess.Popen(
            [program("node", str(ROOT / "target/agents/node/env/bin")), script, json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={"PATH": os.environ["PATH"]},
        )
        self.log = Watched().follow(self.process.stdout)
        self.port = int(self.log.wait_for(r"listening on http://127.0.0.1:(\d+)"))
        self.url = f"http://127.0.0.1:{self.port}"

    def close(self):
        self.process.stdin.close()
        self.process.wait(PATIENCE)

    def settings(self, more=""):
        return f'[auth.oidc]\nissuer = "{self.url}"\nclient_id = "toolgate"\n{more}\n'

    def change(self, **options):
        """`people`, `seconds`, `away`, or `omits`: the fields that a refresh leaves out. Returns the grants so far."""
        return send(self.port, "/options", options).json

    @property
    def refreshes(self):
        return self.change().count("refresh_token")

    def try_login(self, machine, name, *arguments, env=None):
        """Runs `toolgate login` on a `Laptop` or a `Gateway` to its end. Returns its exit code and its output."""
        process = machine.spawn("login", *arguments, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        try:
            output, browser = Watched().follow(process.stdout), Browser()
            if back := browser.sign_in(output.wait_for(rf"  ({self.url}/\S+)\n"), name):
                browser.open(back)
            code = process.wait(PATIENCE)
        finally:
            process.kill()
        with output.changed:
            output.changed.wait_for(lambda: output.has_ended, PATIENCE)
        return code, output.text

    def login(self, machine, name, url=None, env=None, how="--browser"):
        """Without a `url`, it is the remembered gateway, or the machine's own."""
        code, output = self.try_login(machine, name, how, *filter(None, [url]), env=env)
        assert code == 0, output
        return output

    def console_callback(self, gateway, name, browser, next_page="/"):
        """The path and query with which the provider sends a browser back to the console."""
        start = browser.open(f"{gateway.admin_url}/sign-in/oidc?{urllib.parse.urlencode({'next': next_page})}")
        assert start.status == 303, start.body
        return "/" + browser.sign_in(start.headers["location"], name).split("/", 3)[3]

    def console(self, gateway, name):
        """The headers that a page of the console sends once that person has signed in."""
        browser = Browser()
        response = browser.open(gateway.admin_url + self.console_callback(gateway, name, browser))
        assert response.status == 303, response.body
        return browser.headers | {"x-toolgate-proof": response.headers["location"].partition("#proof=")[2]}

    def sign_in_page(self, page, name):
        """In Chromium, from the console's page that asks for a sign-in to the page that was asked for."""
        page.get_by_role("link", name="Sign in with your company's login").click()
        page.get_by_label("Name").fill(name)
        page.get_by_role("button", name="Go on").click()
        page.get_by_role("button", name="Sign out").wait_for()
