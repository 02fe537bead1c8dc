"""Posts a waiting question to the webhook in CHAT_WEBHOOK_URL."""

import html
import json
import os
import sys
import urllib.request

event = json.load(sys.stdin)
url = os.environ.get("CHAT_WEBHOOK_URL") or sys.exit("set CHAT_WEBHOOK_URL where the gateway runs")
text = f"{event['toolgate']['agent']} in {event['cwd'] or 'an unknown folder'}: {event['message']}"
# Escaped, so that no text can mention a channel or hide a link.
body = json.dumps({"text": html.escape(text, quote=False).replace("@", "@\u200b")}).encode()
urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"}), timeout=10).close()
