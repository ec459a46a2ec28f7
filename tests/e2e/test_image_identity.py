"""Images whose rows lie on a grid or see each other give the same bits however they are computed."""

import pytest
from check_oracle import image_part
from e2e.ranks import LOCAL_MPIRUN, needs_mpi, serving_job

pytestmark = pytest.mark.parametrize(
    "oracle", ["qwen35-vision", "qwen4-moe-vision", "gemma3-vision"]
)
# The least that holds one of Gemma's images, and no multiple of the groups of Qwen4's index.
SMALL_BATCH = ["-b", 37]


@pytest.fixture
def ask(oracles):
    """Gives the reply to a chat with two images and some last words, and how much was cached."""
    images = [image_part(oracles / name) for name in ("glm5v/100x75.png", "idefics3/37x61.png")]

    def call(server, words="and this", **fields):
        messages = [
            {"role": "user", "content": [images[0], {"type": "text", "text": "what is this"}]},
            {"role": "assistant", "content": "a picture"},
            {"role": "user", "content": [images[1]]},
            {"role": "assistant", "content": "another"},
            {"role": "user", "content": words},
        ]
        request = {"messages": messages, "max_tokens": 12, "seed": 1, "ignore_eos": True}
        request |= {"logprobs": True, "top_logprobs": 5, **fields}
        status, reply = server.call("/v1/chat/completions", request)
        assert status == 200, reply
        return reply["choices"], reply["timings"]

    return call


def test_across_batches_drafts_cache_hits_and_restarts(serving, oracles, oracle, ask, tmp_path):
    model, saved = oracles / oracle, ["--cache-dir", tmp_path]
    with serving(model, "--draft", "off", "-t", 1) as plain:
        expected, timings = ask(plain)
        edited, _ = ask(plain, "or that", cache_prompt=False)
    past_images = timings["prompt_n"] - 30

    drafting = ["-md", model, "--draft", "always", "--draft-max", 4]
    with serving(model, *SMALL_BATCH, "-t", 2, *drafting, *saved) as server:
        reply, timings = ask(server)
        assert reply == expected and timings["draft_n"] > 0
        reply, timings = ask(server, "or that")
        assert reply == edited and timings["cache_n"] > past_images
    with serving(model, *saved) as restarted:
        reply, timings = ask(restarted)
        assert reply == expected and timings["cache_n"] > past_images


@needs_mpi
def test_on_two_ranks(lathe, serving, oracles, oracle, ask, tmp_path):
    with serving(oracles / oracle) as alone:
        expected, _ = ask(alone)
    flags = ["-m", oracles / oracle, "--layer-split", "1,1", *SMALL_BATCH]
    with serving_job([*LOCAL_MPIRUN, "-np", 2], lathe, flags, tmp_path) as job:
        assert ask(job)[0] == expected
        job.finish()


@pytest.mark.usefixtures("emulated_cards")
def test_on_one_card_or_two(serving, oracles, oracle, ask):
    flags = [oracles / oracle, "-ngl", "all", "--image-max-tokens", 40]
    with serving(*flags, "-dev", "CUDA0") as one:
        expected, _ = ask(one)
    with serving(*flags, "-dev", "CUDA1,CUDA2", *SMALL_BATCH) as two:
        assert ask(two)[0] == expected
        reply, timings = ask(two)
        assert reply == expected and timings["cache_n"] > 0
