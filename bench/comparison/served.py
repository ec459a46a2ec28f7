"""The rows that are measured through servers."""

import contextlib
import itertools
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import editing
from serving import open_post, post

from comparison.engines import LATHE, LLAMA_CPP, Setup
from comparison.results import PHASES, Figure, Series
from comparison.session import PLAIN_TOKENS, Files, Session, random_tokens, report

# Room beyond what a request needs, since servers differ in how near the end they will go.
SPARE_CONTEXT = 64
# The rest of a byte-level vocabulary's bytes. ik_llama.cpp fails a reply that is not UTF-8.
NO_LONE_BYTES = [[token, False] for token in range(PLAIN_TOKENS.stop, 256)]


def complete(setup: Setup, url: str, prompt: list[int], generated: int, **fields: Any) -> Any:
    """The timings of a reply of just that length."""
    request = {"prompt": prompt, "n_predict": generated, "ignore_eos": True, "cache_prompt": True}
    timings = post(f"{url}/completion", request | {"logit_bias": NO_LONE_BYTES} | fields)["timings"]
    if timings["predicted_n"] != generated:
        raise SystemExit(f"{setup} generated {timings['predicted_n']} tokens of {generated}")
    return timings


def against_peers(phase: str, rates: dict[Setup, list[float]]) -> Figure:
    ours, *rivals = (setup.series(each) for setup, each in rates.items())
    return Figure(phase, ours, rivals)


@dataclass(frozen=True)
class AtDepth:
    """A server computes the long prefix once for all rounds, where a bench would for each."""

    title: str
    files: Files
    depth: int = 8192
    prompt: int = 256
    generated: int = 32
    programs = ("llama-server",)

    def sizes(self, session: Session) -> list[int]:
        return [session.tokens(size) for size in (self.depth, self.prompt, self.generated)]

    def method(self, session: Session) -> str:
        return "server, greedy; {} tokens cached, {} new, {} generated".format(*self.sizes(session))

    def measure(self, session: Session) -> list[Figure]:
        depth, new, generated = self.sizes(session)
        context = depth + new + generated + SPARE_CONTEXT
        prefix = random_tokens(depth)
        setups = [session.ours(self.files), *session.rivals(self.files)]
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            urls = {}
            for setup in setups:
                flags = [] if setup.engine == LATHE else ["--slot-save-path", folder]
                if setup.engine == LLAMA_CPP:  # which stops at the length that the file claims
                    flags += ["--override-kv", f"llama.context_length=int:{context}"]
                urls[setup] = stack.enter_context(setup.server(context, 1, flags))
                cache_prefix(setup, urls[setup], prefix)
            openings = itertools.cycle(PLAIN_TOKENS)

            def run(setup: Setup) -> dict[str, float]:
                # No two continuations in a row start alike, so just the prefix is reused.
                prompt = [*prefix, next(openings), *random_tokens(new - 1)]
                timings = complete(setup, urls[setup], prompt, generated, temperature=0)
                if timings["prompt_n"] != new:
                    raise SystemExit(f"{setup} computed {timings['prompt_n']} tokens, not {new}")
                # The first token comes with the prompt, yet some servers count it in their rate.
                rates = {
                    "prefill": 1e3 * new / timings["prompt_ms"],
                    "decode": 1e3 * (generated - 1) / timings["predicted_ms"],
                }
                report(setup, rates)
                return rates

            runs = session.take_turns(setups, run)
        return [
            against_peers(
                phase,
                {setup: [rates[phase] for rates in each] for setup, each in runs.items()},
            )
            for phase in PHASES
        ]


def cache_prefix(setup: Setup, url: str, prefix: list[int]) -> None:
    """A server that repacks takes over the cache of its twin, which has computed it before."""
    slot = {"filename": f"{setup.engine}-{setup.flash_attention}.bin"}
    if setup.repacks:
        post(f"{url}/slots/0?action=restore", slot)
    complete(setup, url, [*prefix, 0], 1, temperature=0)
    if setup.engine != LATHE:
        post(f"{url}/slots/0?action=save", slot)


@dataclass(frozen=True)
class Crowd:
    title: str
    files: Files
    requests: int = 8
    prompt: int = 32
    generated: int = 64
    programs = ("llama-server",)

    def method(self, session: Session) -> str:
        return (
            f"server, default sampling; {self.requests} requests of {session.tokens(self.prompt)} "
            f"tokens, {session.tokens(self.generated)} generated for each, over the whole time"
        )

    def measure(self, session: Session) -> list[Figure]:
        prompt, generated = session.tokens(self.prompt), session.tokens(self.generated)
        setups = [session.ours(self.files), *session.rivals(self.files)]
        context = self.requests * (prompt + generated + SPARE_CONTEXT)
        with contextlib.ExitStack() as stack:
            clients = stack.enter_context(ThreadPoolExecutor(self.requests))
            urls = {s: stack.enter_context(s.server(context, self.requests)) for s in setups}

            def rate(setup: Setup, count: int) -> float:
                def ask(tokens: list[int]) -> Any:
                    return complete(setup, urls[setup], tokens, count, cache_prompt=False)

                prompts = [random_tokens(prompt) for _ in range(self.requests)]
                start = time.perf_counter()
                list(clients.map(ask, prompts))
                return self.requests * count / (time.perf_counter() - start)

            def run(setup: Setup) -> float:
                total = rate(setup, generated)
                report(setup, {"total": total})
                return total

            for setup in setups:
                rate(setup, 2)
            return [against_peers("decode", session.take_turns(setups, run))]


def streamed_rate(url: str, generated: int) -> float:
    """Tokens per second from the first chunk to the last, by the client's clock."""
    request = {"prompt": random_tokens(1), "max_tokens": generated, "ignore_eos": True}
    arrivals = []
    with open_post(f"{url}/v1/completions", request | {"stream": True}) as reply:
        for line in reply:
            if line.startswith(b"data: {"):
                arrivals.append((time.perf_counter(), line))
    (first, _), (last, chunk) = arrivals[0], arrivals[-1]
    count = int(json.loads(chunk.removeprefix(b"data: "))["timings"]["predicted_n"])
    return (count - 1) / (last - first)


@dataclass(frozen=True)
class Streaming:
    title: str
    files: Files
    generated: int = 128
    programs = ()

    def method(self, session: Session) -> str:
        count = session.tokens(self.generated)
        return f"server, default sampling; {count} tokens streamed, against bench -n {count}"

    def measure(self, session: Session) -> list[Figure]:
        generated = session.tokens(self.generated)
        ours = session.ours(self.files)
        with ours.server(generated + SPARE_CONTEXT, 1) as url:
            streamed_rate(url, 2)
            ways = {
                "lathe serve": lambda: streamed_rate(url, generated),
                "lathe bench": lambda: float(ours.bench(0, generated)["decode"]["avg_ts"]),
            }

            def run(way: str) -> float:
                rate = ways[way]()
                report(way, {"decode": rate})
                return rate

            runs = session.take_turns(list(ways), run)
        served, benched = (Series(way, "", rates) for way, rates in runs.items())
        return [Figure("decode", served, [benched])]


@dataclass(frozen=True)
class Editing:
    title: str
    files: Files
    programs = ()

    def method(self, _session: Session) -> str:
        return "bench/editing.py"

    def measure(self, session: Session) -> list[Figure]:
        ours = session.ours(self.files)
        tasks = editing.measure(str(ours.path), ours.model, session.threads, session.rounds)
        edit = next(figures for figures in tasks if figures.task.file)
        plain = Series(LATHE, "--draft off", edit.plain)
        return [Figure("decode", ours.series(edit.drafting), [plain])]
