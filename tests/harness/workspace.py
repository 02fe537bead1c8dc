"""What the tests of the sandbox do in a workspace."""

import subprocess

ASK_THE_MODEL = """python3 -c 'import os, urllib.request as web
print(web.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{\\"messages\\": []}").read().decode())'"""


def git(gateway, *arguments):
    subprocess.run(
        ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments],
        cwd=gateway.folder,
        check=True,
        capture_output=True,
    )
