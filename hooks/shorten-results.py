"""Cuts the middle out of a result that is longer than the argument."""

import json
import sys

result, half = json.load(sys.stdin)["tool_response"], int(sys.argv[1]) // 2
if len(result) > 2 * half:
    gap = f"\n[{len(result) - 2 * half} characters are left out. To see them, search or read a part.]\n"
    print(json.dumps({"updated_output": result[:half] + gap + result[-half:]}))
