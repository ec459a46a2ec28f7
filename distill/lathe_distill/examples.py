"""Turns records into token ids, marking those that the model is given and need not predict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from .errors import DistillError
from .files import is_text
from .records import read_records

# A token without a loss is stored as the complement of its id, which is negative.
Example = list[int]


@dataclass(frozen=True)
class Encoder:
    tokenizer: Any
    max_length: int
    is_raw: bool

    def read(self, source: str) -> Iterator[Example]:
        is_empty = True
        for where, record in read_records(source):
            try:
                for example in self._encode(record):
                    is_empty = False
                    yield example
            except ValueError as error:
                raise DistillError(f"{where}: {error}") from None
        if is_empty:
            raise DistillError(f"{source} is empty; training needs at least one example")

    def _encode(self, record: Any) -> Iterator[Example]:
        # A data set's table has nulls for the columns that a row does not use.
        fields = _fields(record)
        if "messages" in fields:
            return self._chat(_check_messages(fields["messages"]))
        if "prompt" in fields and "answer" in fields:
            return self._task(_text(fields, "prompt"), _text(fields, "answer"))
        if "text" in fields:
            return self._document(_text(fields, "text"))
        raise ValueError('expected an object with "text", "messages", or "prompt" and "answer"')

    def _document(self, text: str) -> Iterator[Example]:
        ids = self._ids(text, is_plain=True) + self._end() if text.strip() else []
        # Pieces share a token, since the first of each is not predicted.
        for start in range(0, len(ids) - 1, self.max_length - 1):
            yield ids[start : start + self.max_length]

    def _task(self, prompt: str, answer: str) -> Iterator[Example]:
        if not prompt.strip() or not answer.strip():
            raise ValueError('"prompt" and "answer" may not be blank')
        if self.is_raw:
            given, reply = self._split(prompt, " " + answer, is_plain=True)
            yield self._fitting([~token for token in given] + reply + self._end())
        else:
            turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
            yield from self._chat(turns)

    def _chat(self, messages: list[dict[str, Any]]) -> Iterator[Example]:
        """Each reply follows the very prompt that it would be served with.

        That takes several examples if the template rewrites earlier turns, as Qwen3's does.
        """
        seen: list[int] = []
        example: Example = []
        for index, message in enumerate(messages):
            if message["role"] != "assistant" or index == 0:
                continue
            prompt = self._render(messages[:index], add_generation_prompt=True)
            whole = self._render(messages[: index + 1], add_generation_prompt=False)
            if whole.startswith(prompt):
                given, reply = self._split(prompt, whole.removeprefix(prompt), is_plain=False)
            else:
                given, reply = self._split(prompt, message["content"], is_plain=False)
                reply += self._end()
            if not given or not reply:
                raise ValueError("the chat template renders nothing for a prompt or its reply")
            if given[: len(seen)] != seen:
                yield self._fitting(example)
                seen, example = [], []
            example += [~token for token in given[len(seen) :]] + reply
            seen = given + reply
        if not example:
            raise ValueError('"messages" needs a reply with the role "assistant" to learn from')
        yield self._fitting(example)

    def _render(self, messages: list[dict[str, Any]], add_generation_prompt: bool) -> str:
        if not self.tokenizer.chat_template:
            raise ValueError('the model has no chat template; set raw = true, with "prompt" lines')
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=add_generation_prompt
            )
        except (TemplateError, TypeError) as error:
            raise ValueError(f"the chat template refuses these messages: {error}") from None
        return text

    def _split(self, prompt: str, reply: str, is_plain: bool) -> tuple[list[int], list[int]]:
        given, whole = self._ids(prompt, is_plain), self._ids(prompt + reply, is_plain)
        if whole[: len(given)] == given:
            return given, whole[len(given) :]
        return given, self._ids(reply, is_plain=False)

    def _ids(self, text: str, is_plain: bool) -> list[int]:
        """Plain text gets the tokenizer's BOS. A template writes its own."""
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=is_plain, verbose=False)
        return ids

    def _end(self) -> list[int]:
        return [] if self.tokenizer.eos_token_id is None else [self.tokenizer.eos_token_id]

    def _fitting(self, example: Example) -> Example:
        if len(example) > self.max_length:
            raise ValueError(
                f"the example has {len(example)} tokens; shorten it, or raise max_length "
                f"from {self.max_length}"
            )
        return example


def _fields(record: Any) -> dict[str, Any]:
    items = record.items() if isinstance(record, dict) else ()
    return {key.lower(): value for key, value in items if value is not None}


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str) or not is_text(value):
        raise ValueError(f'"{key}" must be a string of text')
    return value


def _check_messages(messages: Any) -> list[dict[str, Any]]:
    if not isinstance(messages, list):
        raise ValueError('"messages" must be a list of objects with "role" and "content"')  # noqa: TRY004
    return [
        each | {"role": _text(each, "role").lower(), "content": _text(each, "content")}
        for each in map(_fields, messages)
    ]
