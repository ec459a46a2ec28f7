"""Images in the raw prompts of llama-server's /completion."""

import base64

import pytest

MARKER = "<__media__>"
SETTINGS = {"max_tokens": 6, "temperature": 0, "ignore_eos": True, "cache_prompt": False}
TEMPLATE = "{{ messages[0].content }}"


@pytest.fixture(scope="module")
def images(oracles):
    names = ("glm5v/100x75.png", "idefics3/37x61.png")
    return [base64.b64encode((oracles / name).read_bytes()).decode() for name in names]


def prompt(text, data):
    return {"prompt_string": text, "multimodal_data": data}


@pytest.mark.parametrize("oracle", ["idefics3", "glm5v", "gemma3-vision", "qwen35-vision"])
def test_the_logprobs_are_those_of_the_same_chat(serving, oracles, images, oracle):
    parts = [{"type": "image_url", "image_url": f"data:image/png;base64,{x}"} for x in images]
    parts.insert(1, {"type": "text", "text": "and"})
    chat = {"messages": [{"role": "user", "content": parts}], "logprobs": True, "top_logprobs": 2}
    with serving(oracles / oracle, "--chat-template", TEMPLATE) as server:
        assert server.call("/props")[1]["media_marker"] == MARKER
        expected = server.call("/v1/chat/completions", SETTINGS | chat)[1]["choices"][0]
        prompts = [prompt(f"{MARKER}and{MARKER}", x) for x in (images, images[::-1])]
        status, replies = server.call("/completion", SETTINGS | {"prompt": prompts, "n_probs": 2})
    assert status == 200, replies
    same, swapped = (reply["completion_probabilities"] for reply in replies)
    assert same == expected["logprobs"]["content"] != swapped


def test_what_cannot_be_shown_is_refused_by_name(serving, oracles, images):
    def refusal(server, given):
        status, reply = server.call("/completion", SETTINGS | {"prompt": given})
        assert status == 400, reply
        return reply["error"]["message"]

    one = prompt(MARKER, images[:1])
    with serving(oracles / "idefics3", "-c", 1 << 16) as server:
        for given, cause in [
            (prompt("none", images[:1]), f"one {MARKER} for each"),
            (prompt(MARKER * 2, images[:1]), f"one {MARKER} for each"),
            (prompt(f"{MARKER}<image>", images[:1]), "own image token"),
            (prompt(MARKER, ["!"]), "multimodal_data[0] is not valid base64"),
            (prompt(MARKER, ["AAAA"]), "multimodal_data[0] cannot be read"),
            (prompt(MARKER, images[0]), "multimodal_data must be a list"),
            ([one] * 65, "prompt[64].multimodal_data[0] is past the limit of 64"),
        ]:
            assert cause in refusal(server, given)
    with serving(oracles / "idefics3", "-c", 128) as server:
        assert "context size" in refusal(server, [one] * 64)
    with serving(oracles / "llama") as server:
        assert "--mmproj" in refusal(server, one)
