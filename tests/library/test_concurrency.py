"""Sharing batches, and cancelling."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2e.conftest import PATIENCE
from lathe import CancelledError, ClosedError, InvalidError, Model

SEEDED = {"seed": 3, "max_tokens": 8, "ignore_eos": True, "top_logprobs": 0}
PROMPTS = [f"Question {number}" + "!" * (number % 7) for number in range(60)]
ENDLESS = {"ignore_eos": True}  # for far longer than a test's patience


def scores(reply):
    return [each.logprob for each in reply.logprobs]


@pytest.fixture(scope="module")
def alone(llama):
    return [scores(llama.chat(prompt, cache_prompt=False, **SEEDED)) for prompt in PROMPTS]


@pytest.fixture
def narrow(oracles):
    """It runs one request at a time, so a request that goes on holds up all others."""
    with Model(oracles / "llama", ctx_size=400_000, parallel=1, threads=1) as model:
        yield model


def assert_free(model):
    asyncio.run(asyncio.wait_for(model.acomplete("Hi", max_tokens=1), PATIENCE))


def test_a_list_gives_what_each_gives_alone(llama, alone):
    assert [scores(reply) for reply in llama.chat(PROMPTS, **SEEDED)] == alone
    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS[:2]]
    assert [scores(reply) for reply in llama.chat(chats, **SEEDED)] == alone[:2]
    assert llama.chat([]) == []


def test_so_do_threads(llama, alone):
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda prompt: llama.chat(prompt, **SEEDED), PROMPTS)
    assert [scores(reply) for reply in replies] == alone


def test_so_do_tasks(llama, alone):
    async def streamed(prompt):
        stream = llama.chat(prompt, stream=True, **SEEDED)
        assert "".join([piece async for piece in stream]) == stream.reply.text
        return stream.reply

    async def main():
        whole = [llama.achat(prompt, **SEEDED) for prompt in PROMPTS[:30]]
        return await asyncio.gather(*whole, *map(streamed, PROMPTS[30:]))

    assert [scores(reply) for reply in asyncio.run(main())] == alone


def test_others_run_beside_a_blocked_thread_until_the_model_closes(oracles):
    model = Model(oracles / "llama", ctx_size=400_000, threads=1)
    stream = model.complete("Hello", stream=True, **ENDLESS)
    next(stream)
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(model.complete, "Hello", **ENDLESS)
        assert len(model.complete(["a", "b"], max_tokens=4)) == 2
        model.close()
        assert isinstance(blocked.exception(PATIENCE), ClosedError)
    for use in (lambda: next(stream), lambda: model.chat("Hi"), lambda: model.tokenize("Hi")):
        with pytest.raises(ClosedError, match="the model is closed"):
            use()
    model.close()


def test_dropping_or_closing_a_stream_cancels_it(narrow):
    for _ in narrow.chat("Hi", stream=True, **ENDLESS):
        break
    assert_free(narrow)
    stream = narrow.chat("Hi", stream=True, **ENDLESS)
    threading.Timer(0.05, stream.close).start()
    with pytest.raises(CancelledError):
        list(stream)
    assert_free(narrow)


def test_a_failure_in_a_list_cancels_the_rest(narrow):
    with pytest.raises(InvalidError, match="^prompt 0: prompt must not be empty") as kept:
        narrow.complete([[], [5]], **ENDLESS)
    assert_free(narrow)
    assert kept.traceback


def test_a_cancelled_task_cancels_its_request(narrow):
    async def read(stream):
        async for _ in stream:
            pass

    for start in (
        lambda: narrow.achat("Hi", **ENDLESS),
        lambda: read(narrow.chat("Hi", stream=True, **ENDLESS)),
    ):
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(start(), 0.05))
        assert_free(narrow)


def test_a_stream_keeps_its_model_open(oracles):
    assert "".join(Model(oracles / "llama").complete("Hi", stream=True, **SEEDED))


def test_ctrl_c_cancels_and_leaves_the_model_usable(python):
    done = python("""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = lathe.Model(LLAMA, ctx_size=400_000, parallel=1, threads=1)
        kept = []
        for wait in (
            lambda: model.chat(["Hi", "Ho"], ignore_eos=True),
            lambda: model.chat("Hi", ignore_eos=True, stream=True).reply,
        ):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                wait()
            except KeyboardInterrupt as error:
                kept.append(error)  # as a notebook does
            print(len(kept), model.complete("Hi", max_tokens=2, ignore_eos=True).finish_reason)
    """)
    assert done.stdout == "1 length\n2 length\n"
