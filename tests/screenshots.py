"""Takes the README's picture of the console. Given a folder, it puts every page there in every look instead.

Usage: target/python/bin/python tests/screenshots.py [FOLDER]
"""

import itertools
import pathlib
import shutil
import sys
import tempfile

from playwright.sync_api import expect, sync_playwright

from harness import scene
from harness.gateway import ROOT, Gateway
from harness.provider import Provider


def shoot_all(page, gateway, folder, state, paths):
    for name, path in paths.items():
        page.goto(f"http://127.0.0.1:{gateway.admin_port}{path}")
        expect(page.locator("fieldset:disabled")).to_have_count(0)
        for width, scheme in itertools.product([1200, 390], ["light", "dark"]):
            page.set_viewport_size({"width": width, "height": 760})
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{folder}/{name}-{state}-{width}-{scheme}.png", full_page=True)


def shoot(page, gateway, folder):
    paths = {"questions": "/"} | {name: f"/{name}" for name in ["activity", "sessions", "overview", "policy"]}
    if folder:
        shoot_all(page, gateway, folder, "empty", {"sign-in": "/"})
    page.goto(gateway.output("console", "--print"))
    if folder:
        shoot_all(page, gateway, folder, "empty", paths)
    scene.fill(gateway)
    scene.ask(gateway)
    if folder:
        paths["session"], paths["policy"] = f"/session?session={scene.SHOP}", "/policy?call=ls; git push -f origin main"
        paths["story"] = f"/activity/{gateway.events('answer')[0]['ref']}"
        return shoot_all(page, gateway, folder, "full", paths)
    page.reload()
    expect(page.locator("fieldset:disabled")).to_have_count(0)
    page.screenshot(path=ROOT / "docs/console.png", full_page=True)


with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    gateway = Gateway(pathlib.Path(scratch), Provider()).start(policy=scene.POLICY, policies=["builtin:baseline"])
    try:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 760}, device_scale_factor=1 if sys.argv[1:] else 1.5)
        shoot(page, gateway, "".join(sys.argv[1:]))
    finally:
        gateway.stop()
