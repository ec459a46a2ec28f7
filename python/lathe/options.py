"""The options of single calls. They have the names that they have in the server's requests."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict

from lathe.errors import InvalidError


class DepthOptions(TypedDict, total=False):
    """How the model runs: a looped model's depth, and the scale of an adapter."""

    loops: int
    exit_threshold: float
    lora: Sequence[Mapping[str, float]]


class SamplingOptions(DepthOptions, total=False):
    """What is left out comes from the Model's options, or else from the model's own files."""

    max_tokens: int
    stop: str | Sequence[str]
    stop_token_ids: Sequence[int]
    ignore_eos: bool
    cache_prompt: bool
    top_logprobs: int
    seed: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    typical_p: float
    repeat_penalty: float
    repeat_last_n: int
    presence_penalty: float
    frequency_penalty: float
    no_repeat_ngram_size: int
    logit_bias: Mapping[int, float] | Mapping[str, float]
    dry_multiplier: float
    dry_base: float
    dry_allowed_length: int
    dry_penalty_last_n: int
    dry_sequence_breakers: Sequence[str]
    xtc_probability: float
    xtc_threshold: float
    mirostat: int
    mirostat_tau: float
    mirostat_eta: float
    grammar: str
    guided_regex: str
    guided_choice: Sequence[str]


class ChatOptions(SamplingOptions, total=False):
    """`tools` and `tool_choice` have OpenAI's shape."""

    tools: Sequence[Mapping[str, Any]]
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    reasoning: bool
    reasoning_effort: str
    reasoning_budget: int
    chat_template_kwargs: Mapping[str, Any]


class EmbedOptions(DepthOptions, total=False):
    """What is left out is as the model's files say."""

    pooling: str
    normalize: bool
    dimensions: int
    prompt_name: str
    truncate: bool
    layer: int
    loop: int


def known(options: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The options, none of which may be misspelt: the server's readers would pass over it."""
    for name in options:
        if name not in names:
            near = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
            hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(sorted(names))}"
            raise InvalidError(f"{name} is not an option of this method; {hint}")
    return dict(options)
