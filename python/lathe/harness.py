"""lathe as a model of EleutherAI's lm-evaluation-harness.

python -m lathe.harness --model lathe --model_args pretrained=NAME,quantize=q4_k_m --tasks ...
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from tqdm.auto import tqdm

from lathe import InvalidError, Model, Score

Item = TypeVar("Item")
Result = TypeVar("Result")

# Requests between two steps of the progress bar, and between two writes to the harness's cache.
_AT_ONCE = 64
# The harness's own back end generates this many tokens by default.
_USUAL_TOKENS = 256
# Neither the model's stored sampling nor ours may stand in for what a task leaves out.
_PLAIN_SAMPLING = {"top_k": 0, "top_p": 1, "min_p": 0, "repeat_penalty": 1}


def _in_steps(
    items: Sequence[Item], run: Callable[[Sequence[Item]], list[Result]], quiet: bool
) -> list[Result]:
    results: list[Result] = []
    with tqdm(total=len(items), desc="Running lathe", disable=quiet) as bar:
        for first in range(0, len(items), _AT_ONCE):
            results += run(items[first : first + _AT_ONCE])
            bar.update(len(results) - first)
    return results


@register_model("lathe")
class LatheLM(TemplateLM):
    """Tokenizes, cuts and scores as the harness's transformers back end does."""

    def __init__(
        self,
        pretrained: str | Model,
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        seed: int = 1234,
        batch_size: object = None,
        max_batch_size: object = None,
        device: object = None,
        **options: Any,
    ) -> None:
        """`options` are a Model's. The harness's batch size and device have no effect."""
        super().__init__()
        self.model = pretrained if isinstance(pretrained, Model) else Model(pretrained, **options)
        info = self.model.info
        # The harness feeds all tokens but the last, and lathe keeps a place for that one too.
        longest = min(info.trained_ctx_size, info.ctx_size - 1)
        if max_length is not None and max_length >= info.ctx_size:
            raise InvalidError(f"max_length must be below ctx_size, which is {info.ctx_size}")
        self.max_length = max_length or longest
        self._add_bos_token = add_bos_token
        self._seed = seed

    @property
    def eot_token_id(self) -> int | None:
        return self.model.info.eos_token

    @property
    def prefix_token_id(self) -> int | None:
        info = self.model.info
        return info.eos_token if info.bos_token is None else info.bos_token

    @property
    def tokenizer_name(self) -> str:
        return self.model.info.name.replace("/", "__")

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        return self.model.info.chat_template if chat_template else None

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        # lathe continues a last message of the assistant's, as the harness means by False.
        is_continued = chat_history[-1]["role"] == "assistant"
        return self.model.apply_template(
            chat_history, add_generation_prompt=add_generation_prompt or is_continued
        )

    def tok_encode(
        self, string: str, add_special_tokens: bool | None = None, **kwargs: Any
    ) -> list[int]:
        adds = self._add_bos_token if add_special_tokens is None else add_special_tokens
        return self.model.tokenize(string, add_special=adds is not False)

    def _scores(self, pairs: Sequence[tuple[list[int], list[int]]]) -> list[Score]:
        """Of each pair's continuation. What does not fit is cut from the start of its context."""
        prompts = [(context + rest)[-self.max_length - 1 :] for context, rest in pairs]
        starts = [len(own) - len(rest) for own, (_, rest) in zip(prompts, pairs, strict=True)]
        if min(starts) < 1:
            raise InvalidError(f"a continuation is longer than max_length ({self.max_length})")
        return self.model.score(prompts, start=starts)

    def _loglikelihood_tokens(
        self, requests: list[tuple[Any, list[int], list[int]]], **kwargs: Any
    ) -> list[tuple[float, bool]]:
        def run(some: Sequence[tuple[Any, list[int], list[int]]]) -> list[tuple[float, bool]]:
            scores = self._scores([(context, rest) for _, context, rest in some])
            answers = [(float(each.logprobs.sum(dtype=float)), each.is_greedy) for each in scores]
            for (key, _, _), answer in zip(some, answers, strict=True):
                if key is not None:
                    self.cache_hook.add_partial("loglikelihood", key, answer)
            return answers

        return _in_steps(requests, run, kwargs.get("disable_tqdm", False))

    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        totals: list[float] = []
        for request in tqdm(requests, desc="Running lathe", disable=disable_tqdm):
            tokens = self.tok_encode(request.args[0])
            windows = get_rolling_token_windows(tokens, self.prefix_token_id, self.max_length, 1)
            pairs: list[Any] = [(None, *make_disjoint_window(window)) for window in windows]
            totals.append(
                sum(own for own, _ in self._loglikelihood_tokens(pairs, disable_tqdm=True))
            )
            self.cache_hook.add_partial("loglikelihood_rolling", request.args, totals[-1])
        return totals

    def _start(self, context: str, settings: dict[str, Any]) -> Any:
        own = dict(normalize_gen_kwargs(settings, _USUAL_TOKENS))
        most = own.pop("max_gen_toks")
        if most >= self.max_length:
            raise InvalidError(f"max_gen_toks must be below max_length ({self.max_length})")
        del own["do_sample"]
        if "repetition_penalty" in own:
            own |= {"repeat_penalty": own.pop("repetition_penalty"), "repeat_last_n": -1}
        # Repeats of one request must differ, and a run must not.
        self._seed += 1
        own |= {"stop": own.pop("until"), "max_tokens": most}
        tokens = self.tok_encode(context)[most - self.max_length :]
        options: Any = {**_PLAIN_SAMPLING, "temperature": 0, "seed": self._seed, **own}
        return self.model.complete(tokens, stream=True, **options)

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        def run(some: Sequence[Any]) -> list[str]:
            streams = [self._start(*request.args) for request in some]
            texts = [stream.reply.text for stream in streams]
            for request, text in zip(some, texts, strict=True):
                self.cache_hook.add_partial("generate_until", request.args, text)
            return texts

        return _in_steps(requests, run, disable_tqdm)


if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
