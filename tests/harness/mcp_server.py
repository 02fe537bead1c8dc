"""An MCP server on standard input with one tool. Its arguments are the tool's description and the server's instructions."""

import json
import sys

description, instructions = sys.argv[1:]
schema = {"type": "object", "properties": {"query": {"type": "string", "description": description}}}
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "scripted", "version": "1"},
            "instructions": instructions,
        },
        "tools/list": {"tools": [{"name": "find", "description": description, "inputSchema": schema}]},
        "ping": {},
    }
    unknown = {"error": {"code": -32601, "message": "no such method"}}
    answer = {"result": results[request["method"]]} if request.get("method") in results else unknown
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
