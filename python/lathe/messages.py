"""From what a caller gives as a chat to messages of OpenAI's shape."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from lathe.errors import InvalidError


class PillowImage(Protocol):
    def save(self, fp: Any, format: str | None = ...) -> None: ...


Message: TypeAlias = Mapping[str, Any]
"""As in OpenAI's API: {"role": "user", "content": "..."}."""
Chat: TypeAlias = str | Sequence[Message]
Image: TypeAlias = str | os.PathLike[str] | bytes | PillowImage
"""A file's path, a file's bytes, a data: URL, or an image of Pillow's."""


def _bytes_of(image: Image) -> bytes:
    if isinstance(image, bytes):
        return image
    if isinstance(image, (str, os.PathLike)):
        return Path(image).read_bytes()
    if not hasattr(image, "save"):
        raise TypeError("it must be a path, bytes or an image of Pillow's")
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def _image_part(image: Image, index: int) -> dict[str, Any]:
    if isinstance(image, str) and image.startswith(("http://", "https://")):
        raise InvalidError(f"images[{index}] is a URL; download it, and give its bytes")
    if not (isinstance(image, str) and image.startswith("data:")):
        try:
            image = "data:image/png;base64," + base64.b64encode(_bytes_of(image)).decode()
        except (OSError, TypeError, ValueError) as error:
            raise InvalidError(f"images[{index}] cannot be read: {error}") from None
    return {"type": "image_url", "image_url": {"url": image}}


def image_parts(images: Sequence[Image]) -> list[dict[str, Any]]:
    if not isinstance(images, (list, tuple)):
        raise InvalidError("images must be a list")
    return [_image_part(image, index) for index, image in enumerate(images)]


def messages_of(chat: Chat, images: list[dict[str, Any]]) -> Any:
    """The images open the last message, which must be a user's."""
    messages = [{"role": "user", "content": chat}] if isinstance(chat, str) else chat
    if not images:
        return messages
    last = messages[-1] if isinstance(messages, Sequence) and messages else None
    if not isinstance(last, Mapping) or last.get("role") != "user":
        raise InvalidError("images needs a chat that ends in a user's message")
    content = last.get("content") or []
    parts = content if isinstance(content, (list, tuple)) else [{"type": "text", "text": content}]
    return [*messages[:-1], {**last, "content": [*images, *parts]}]
