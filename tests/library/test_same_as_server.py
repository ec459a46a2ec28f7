"""The library's results have the server's bits."""

import base64
import io

import numpy as np
import pytest
from lathe import Model
from PIL import Image

QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi, café"}]
SAMPLING = {"seed": 5, "max_tokens": 16, "ignore_eos": True, "top_logprobs": 3}


def answer(server, path, **body):
    status, reply = server.call(path, body)
    assert status == 200, reply
    return reply


@pytest.fixture(scope="module")
def server(serving, oracles):
    with serving(oracles / "llama", "-c", 1024) as running:
        yield running


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat(llama, server, stream):
    wanted = answer(server, "/v1/chat/completions", messages=QUESTION, logprobs=True, **SAMPLING)
    [choice] = wanted["choices"]
    reply = llama.chat(QUESTION, stream=stream, **SAMPLING)
    if stream:
        assert "".join(reply) == choice["message"]["content"]
        reply = reply.reply
    assert (reply.message, reply.finish_reason) == (choice["message"], "length")
    entries = choice["logprobs"]["content"]
    assert [each.logprob for each in reply.logprobs] == [each["logprob"] for each in entries]
    assert reply.logprobs[0].top == [(e["token"], e["logprob"]) for e in entries[0]["top_logprobs"]]
    assert reply.usage.prompt_tokens == wanted["usage"]["prompt_tokens"]
    assert reply.usage.completion_tokens == 16
    assert llama.info.system_fingerprint == wanted["system_fingerprint"]


def test_a_completion_from_text_or_tokens(llama, server):
    wanted = answer(server, "/v1/completions", prompt="Once", logprobs=0, **SAMPLING)["choices"][0]
    tokens = llama.tokenize("Once")
    for prompt in ("Once", tokens, np.array(tokens)):
        reply = llama.complete(prompt, **SAMPLING)
        assert str(reply) == wanted["text"]
        assert [each.logprob for each in reply.logprobs] == wanted["logprobs"]["token_logprobs"]
        assert {len(each.top) for each in reply.logprobs} == {3}


def test_tokens_templates_and_logprobs(llama, server):
    text = "some <|im_end|> text, né"
    for parses in (True, False):
        wanted = answer(server, "/tokenize", content=text, add_special=True, parse_special=parses)
        assert llama.tokenize(text, parse_special=parses) == wanted["tokens"]
    tokens = llama.tokenize(text, add_special=False)
    assert llama.detokenize(tokens) == text
    assert (llama.tokenize("", add_special=False), llama.detokenize([])) == ([], "")
    prompt = answer(server, "/apply-template", messages=QUESTION)["prompt"]
    assert llama.apply_template(QUESTION) == prompt
    wanted = answer(server, "/v1/completions", prompt=tokens, max_tokens=0, echo=True, logprobs=0)
    assert llama.logprobs(tokens).tolist() == wanted["choices"][0]["logprobs"]["token_logprobs"][1:]
    assert llama.logprobs(tokens[:1]).shape == (0,)


def test_a_score_tells_whether_the_tokens_are_greedy(llama, server):
    prompt = llama.tokenize("Once upon")
    body = {"prompt": prompt, "temperature": 0, "n_predict": 5, "return_tokens": True}
    greedy = answer(server, "/completion", **body)["tokens"]
    other = [*greedy[:-1], greedy[-1] ^ 1]
    scores = llama.score([prompt + greedy, prompt + other], start=len(prompt))
    assert [each.is_greedy for each in scores] == [True, False]
    assert scores[0].logprobs.tolist() == llama.logprobs(prompt + greedy)[-len(greedy) :].tolist()


@pytest.mark.parametrize("options", [{}, {"pooling": "cls", "dimensions": 8, "normalize": False}])
def test_embeddings(serving, oracles, options):
    texts = ["one", "two and three", "é 中"]
    with serving(oracles / "bert") as server, Model(oracles / "bert") as model:
        data = answer(server, "/v1/embeddings", input=texts, **options)["data"]
        vectors = model.embed(texts, **options)
        assert vectors.dtype == np.float32
        assert vectors.tolist() == [each["embedding"] for each in data]
        assert model.embed(texts[1], **options).tolist() == data[1]["embedding"]
        assert model.embed([], **options).shape == (0, vectors.shape[1])
        # More than one request takes.
        assert (model.embed(texts * 700, **options) == np.tile(vectors, (700, 1))).all()


def test_reranking(serving, oracles):
    documents = ["a cat", "the weather in Lima", "b"]
    folder = oracles / "bert-reranker"
    with serving(folder) as server, Model(folder) as model:
        results = answer(server, "/v1/rerank", query="cats", documents=documents)["results"]
        wanted = [(each["index"], each["relevance_score"]) for each in results]
        ranked = model.rerank("cats", documents)
        assert [(each.index, each.score) for each in ranked] == wanted
        best, second = ranked[:2]
        assert best.document == documents[best.index]
        late = model.rerank("cats", [second.document] * 2050 + [best.document], top_n=2)
        assert [(each.index, each.score) for each in late] == [
            (2050, best.score),
            (0, second.score),
        ]


def test_a_looped_models_depth_and_hidden_states(serving, oracles):
    tokens = [5, 9, 33, 7]
    with serving(oracles / "ouro") as server, Model(oracles / "ouro") as model:
        states = []
        for where in ({}, {"layer": 1}, {"layer": 1, "loop": 2}, {"loop": 1}):
            body = {"input": tokens, "pooling": "none", "normalize": False, **where}
            states.append(model.hidden_states(tokens, **where).tolist())
            assert states[-1] == answer(server, "/v1/embeddings", **body)["data"][0]["embedding"]
        assert len(set(map(str, states))) == 4
        both = model.hidden_states([tokens, tokens[:2]])
        assert [each.tolist() for each in both] == [states[0], states[0][:2]]
        assert model.complete(tokens, loops=2, max_tokens=3, ignore_eos=True).usage.mean_loops == 2
        shallow = model.logprobs(tokens, loops=2).tolist()
        assert shallow != model.logprobs(tokens).tolist()
    with Model(oracles / "ouro", loops=2) as model:
        assert (model.info.loops, model.logprobs(tokens).tolist()) == (2, shallow)


def test_an_image_in_each_form(serving, oracles):
    folder = oracles / "glm5v"
    path = folder / "84x56.png"
    url = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]
    messages = [{"role": "user", "content": parts}]
    with serving(folder, "-c", 1024) as server, Model(folder, ctx_size=1024) as model:
        reply = answer(server, "/v1/chat/completions", messages=messages, logprobs=True, **SAMPLING)
        wanted = [each["logprob"] for each in reply["choices"][0]["logprobs"]["content"]]
        assert model.info.takes_images
        pillow = Image.open(io.BytesIO(path.read_bytes()))
        replies = [model.chat(messages, **SAMPLING)] + [
            model.chat("What?", images=[image], **SAMPLING)
            for image in (path, str(path), path.read_bytes(), url, pillow)
        ]
        for reply in replies:
            assert [each.logprob for each in reply.logprobs] == wanted
