"""Each API from both ends.

The provider's end: `entries` reads a history and refuses what real providers refuse; `whole` and `stream` write
a response. The agent's end: `request`, `prompt` and `results` write a history; `read_whole` and `read_stream` read
a reply into messages for it, as strictly as the official SDKs do.
"""

from .anthropic import Anthropic
from .bedrock import Bedrock
from .chat import Chat
from .converse import Converse
from .gemini import Gemini
from .responses import Responses

ANTHROPIC, CHAT, RESPONSES, GEMINI = ALL = Anthropic(), Chat(), Responses(), Gemini()
# Their streams are binary, and their errors have another shape.
BEDROCK, CONVERSE = CLOUDS = Bedrock(), Converse()
