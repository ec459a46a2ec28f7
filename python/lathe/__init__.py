"""Runs language, vision and embedding models in this process.

import lathe

with lathe.Model("HuggingFaceTB/SmolLM2-360M-Instruct", quantize="q8_0") as model:
    print(model.chat("Name three rivers.").text)
"""

from lathe._native import version as _version
from lathe.errors import CancelledError, ClosedError, Error, InvalidError, TooLongError
from lathe.messages import Image, Message
from lathe.model import Model
from lathe.options import ChatOptions, DepthOptions, EmbedOptions, SamplingOptions
from lathe.results import Info, Piece, Ranked, Reply, Score, TokenLogprob, ToolCall, Usage
from lathe.stream import Stream

__version__ = _version()

__all__ = [
    "CancelledError",
    "ChatOptions",
    "ClosedError",
    "DepthOptions",
    "EmbedOptions",
    "Error",
    "Image",
    "Info",
    "InvalidError",
    "Message",
    "Model",
    "Piece",
    "Ranked",
    "Reply",
    "SamplingOptions",
    "Score",
    "Stream",
    "TokenLogprob",
    "TooLongError",
    "ToolCall",
    "Usage",
]
