"""From the arguments of Model's methods to requests, and from their events to results."""

import json
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lathe._native import Task
from lathe._replies import ReplyBuilder
from lathe._requests import Event, Floats, Job, Work
from lathe.errors import InvalidError
from lathe.messages import Image, image_parts, messages_of
from lathe.options import ChatOptions, DepthOptions, EmbedOptions, SamplingOptions, known
from lathe.results import Ranked, Score

# The most texts that the library takes in one request.
_TEXTS_AT_ONCE = 2048


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _is_list_of(value: Any, kinds: tuple[type, ...]) -> bool:
    return isinstance(value, (list, tuple)) and (not value or isinstance(value[0], kinds))


def _prompts_of(given: Any) -> tuple[list[Any], bool]:
    """The prompts, and whether they came as a list. One prompt may be a list too."""
    given = _listed(given)
    is_batch = _is_list_of(given, (str, list, tuple, np.ndarray))
    return ([_listed(each) for each in given], True) if is_batch else ([given], False)


def _place(index: int, is_batch: bool) -> str:
    return f"prompt {index}: " if is_batch else ""


class Generation:
    """The jobs of `chat` or `complete`."""

    def __init__(self, task: Task, given: Any, schema: Any, options: Mapping[str, Any]) -> None:
        self.prompts, self.is_batch = _prompts_of(given)
        self._task = task
        kind = ChatOptions if task == Task.CHAT else SamplingOptions
        self._body = known(options, kind.__optional_keys__)
        self._parse: Callable[[str], Any] | None = None
        if hasattr(schema, "model_json_schema"):
            self._body["json_schema"] = schema.model_json_schema()
            self._parse = schema.model_validate_json
        elif isinstance(schema, Mapping):
            self._body["json_schema"] = dict(schema)
            self._parse = json.loads
        elif schema is not None:
            raise InvalidError("schema must be a pydantic class, or a JSON schema as a dict")
        self._top_logprobs = self._body.get("top_logprobs")
        if self._top_logprobs is not None:
            self._body["logprobs"] = True if task == Task.CHAT else 0

    def builder(self) -> ReplyBuilder[Any]:
        return ReplyBuilder(self._parse, self._top_logprobs or 0)

    def jobs(self, stream: bool = False) -> list[Job]:
        if stream and self.is_batch:
            raise InvalidError("stream takes one prompt; start a stream for each")
        name = "messages" if self._task == Task.CHAT else "prompt"
        return [
            Job(
                self._task,
                {name: prompt, "stream": stream, **self._body},
                {"json_schema": "schema"},
                _place(index, self.is_batch),
            )
            for index, prompt in enumerate(self.prompts)
        ]

    def work(self) -> Work[Any]:
        def finish(events: list[Event]) -> Any:
            replies = []
            for event in events:
                builder = self.builder()
                builder.add(event.json)
                replies.append(builder.reply())
            return replies if self.is_batch else replies[0]

        return Work(self.jobs(), finish)


def chat(
    given: Any, schema: Any, images: Sequence[Image], options: Mapping[str, Any]
) -> Generation:
    generation = Generation(Task.CHAT, given, schema, options)
    parts = image_parts(images)
    generation.prompts = [messages_of(each, parts) for each in generation.prompts]
    return generation


def complete(given: Any, schema: Any, options: Mapping[str, Any]) -> Generation:
    generation = Generation(Task.COMPLETE, given, schema, options)
    for prompt in generation.prompts:
        if prompt and _is_list_of(prompt, (str, list, tuple)):
            raise InvalidError("each prompt must be a text, or a list of token ids")
    return generation


def score(given: Any, start: Any, options: Mapping[str, Any]) -> Work[Any]:
    prompts, is_batch = _prompts_of(given)
    start = _listed(start)
    starts = [start] * len(prompts) if isinstance(start, numbers.Integral) else start
    if not isinstance(starts, (list, tuple)) or len(starts) != len(prompts):
        raise InvalidError("start must be a whole number, or a list with one for each prompt")
    depth = known(options, DepthOptions.__optional_keys__)
    jobs = [
        Job(Task.SCORE, {"prompt": prompt, "start": first, **depth}, {}, _place(index, is_batch))
        for index, (prompt, first) in enumerate(zip(prompts, starts, strict=True))
    ]

    def finish(events: list[Event]) -> Any:
        columns = (event.floats.T for event in events)
        scores = [Score(own.copy(), bool((own >= best).all())) for own, best in columns]
        return scores if is_batch else scores[0]

    return Work(jobs, finish)


def _in_parts(
    task: Task, field: str, name: str, items: list[Any], body: dict[str, Any]
) -> list[Job]:
    jobs = []
    for first in range(0, len(items), _TEXTS_AT_ONCE):
        part = items[first : first + _TEXTS_AT_ONCE]
        names = {f"{field}[{index}]": f"{name}[{first + index}]" for index in range(len(part))}
        jobs.append(Job(task, {field: part, **body}, {**names, field: name}))
    return jobs


def embed(given: Any, width: int, options: Mapping[str, Any]) -> Work[Floats]:
    texts, is_batch = _prompts_of(given)
    body = known(options, EmbedOptions.__optional_keys__)
    if body.get("pooling") == "none":
        raise InvalidError("pooling must be mean, cls or last; hidden_states() pools nothing")

    def finish(events: list[Event]) -> Floats:
        if not events:
            return np.empty((0, body.get("dimensions", width)), np.float32)
        vectors = np.concatenate([event.floats for event in events])
        return vectors if is_batch else vectors.reshape(-1)

    return Work(_in_parts(Task.EMBED, "input", "texts", texts, body), finish)


def hidden_states(
    given: Any, layer: int | None, loop: int | None, options: Mapping[str, Any]
) -> Work[Any]:
    texts, is_batch = _prompts_of(given)
    body = {"layer": layer, "loop": loop, "pooling": "none", "normalize": False}
    body |= known(options, DepthOptions.__optional_keys__)

    def finish(events: list[Event]) -> Any:
        states = [
            own
            for event in events
            for own in np.split(event.floats, np.cumsum(event.json["rows"])[:-1])
        ]
        return states if is_batch else states[0]

    return Work(_in_parts(Task.EMBED, "input", "texts", texts, body), finish)


def rerank(query: str, given: Any, top_n: int | None, body: dict[str, Any]) -> Work[list[Ranked]]:
    documents = _listed(given)
    if not isinstance(documents, (list, tuple)):
        raise InvalidError("documents must be a list of texts")
    body = {"query": query, "top_n": top_n, **body}

    def finish(events: list[Event]) -> list[Ranked]:
        scores = [
            (part * _TEXTS_AT_ONCE + result["index"], result["relevance_score"])
            for part, event in enumerate(events)
            for result in event.json["results"]
        ]
        scores.sort(key=lambda entry: -entry[1])
        return [Ranked(index, value, documents[index]) for index, value in scores[:top_n]]

    return Work(_in_parts(Task.RERANK, "documents", "documents", list(documents), body), finish)


def render(given: Any, add_generation_prompt: bool, options: Mapping[str, Any]) -> Work[str]:
    body = known(options, ChatOptions.__optional_keys__ - SamplingOptions.__optional_keys__)
    body |= {"messages": messages_of(given, []), "add_generation_prompt": add_generation_prompt}
    return Work([Job(Task.RENDER, body)], lambda events: str(events[0].json["prompt"]))
