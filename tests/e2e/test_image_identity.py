"""Prompts with images give the same bits however they are computed."""

import pytest
from check_oracle import image_part
from e2e.ranks import LOCAL_MPIRUN, needs_mpi, serving_job

ON_CARDS = ["qwen35-vision", "qwen4-moe-vision", "gemma3-vision", "gemma4-large-vision"]
ON_RANKS = [*ON_CARDS, "gemma4-unified-vision", "glm5-next-vision"]
SMALL_IMAGES = ["--image-max-tokens", 37]
# The least that holds one of those, and no multiple of the groups of Qwen4's index.
SMALL_BATCH = ["-b", 37]


def limit_for(oracle):
    """Gemma 4 enlarges an image until it takes all the rows that it may."""
    return SMALL_IMAGES if oracle.startswith("gemma4") else []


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


@pytest.mark.parametrize("oracle", [*ON_RANKS, "gemma4-vision"])
def test_across_batches_drafts_cache_hits_and_restarts(serving, oracles, oracle, ask, tmp_path):
    model, saved = oracles / oracle, ["--cache-dir", tmp_path, *limit_for(oracle)]
    with serving(model, *limit_for(oracle), "--draft", "off", "-t", 1) as plain:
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
@pytest.mark.parametrize("oracle", ON_RANKS)
def test_on_two_ranks(lathe, serving, oracles, oracle, ask, tmp_path):
    with serving(oracles / oracle, *limit_for(oracle)) as alone:
        expected, _ = ask(alone)
    flags = ["-m", oracles / oracle, "--layer-split", "1,1", *SMALL_BATCH, *limit_for(oracle)]
    with serving_job([*LOCAL_MPIRUN, "-np", 2], lathe, flags, tmp_path) as job:
        assert ask(job)[0] == expected
        job.finish()


@needs_mpi
def test_every_rank_has_room_for_the_largest_image(lathe, serving, oracles, ask, tmp_path):
    flags = [oracles / "gemma4-unified-vision", "--image-max-tokens", 900]
    with serving(*flags) as alone:
        expected, timings = ask(alone)
    assert timings["prompt_n"] > 1700
    flags = ["-m", *flags, "--layer-split", "1,1", "-np", 1, "--cache-ram", 0]
    with serving_job([*LOCAL_MPIRUN, "-np", 2], lathe, flags, tmp_path) as job:
        assert ask(job)[0] == expected
        job.finish()


@pytest.mark.parametrize("oracle", ON_CARDS)
@pytest.mark.usefixtures("emulated_cards")
def test_on_one_card_or_two(serving, oracles, oracle, ask):
    flags = [oracles / oracle, "-ngl", "all", *SMALL_IMAGES]
    with serving(*flags, "-dev", "CUDA0") as one:
        expected, _ = ask(one)
    with serving(*flags, "-dev", "CUDA1,CUDA2", *SMALL_BATCH) as two:
        assert ask(two)[0] == expected
        reply, timings = ask(two)
        assert reply == expected and timings["cache_n"] > 0
