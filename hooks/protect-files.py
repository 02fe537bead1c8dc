"""Denies a write to a file, or into a folder, whose name matches one of the arguments."""

import json
import sys
from fnmatch import fnmatch

for action in json.load(sys.stdin)["toolgate"]["actions"]:
    names = action["path"].split("/") if action["action"] == "write" else []
    if any(fnmatch(name, pattern) for name in names for pattern in sys.argv[1:]):
        print(f"{action['path']} is protected; leave it, or ask the user to change it", file=sys.stderr)
        sys.exit(2)
