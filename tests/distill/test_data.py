"""From data files to batches."""

import json
import re

import pytest
from job import write_lines
from lathe_distill.corpus import Corpus, write_corpus
from lathe_distill.errors import DistillError
from lathe_distill.examples import Encoder
from lathe_distill.folders import Folder

TASK = {"prompt": "2+2", "answer": "4"}


@pytest.fixture(scope="module")
def tokenizer(oracles):
    return Folder(oracles / "llama").tokenizer


@pytest.fixture
def read(tokenizer):
    return lambda source, length=128, raw=False: list(
        Encoder(tokenizer, length, raw).read(str(source))
    )


def learned(tokenizer, example):
    return tokenizer.decode([token for token in example if token >= 0])


def test_only_replies_are_learned(read, tokenizer, tmp_path):
    roles = ["system", "user", "assistant", "user", "assistant"]
    messages = [{"role": role, "content": f"m{index}"} for index, role in enumerate(roles)]
    chat, task = read(write_lines(tmp_path / "a.jsonl", [{"messages": messages}, TASK]))
    assert learned(tokenizer, chat) == "m2<|im_end|>\nm4<|im_end|>\n"
    whole = tokenizer.decode([max(token, ~token) for token in chat])
    assert whole == tokenizer.apply_chat_template(messages, tokenize=False)
    assert learned(tokenizer, task) == "4<|im_end|>\n"
    (raw,) = read(write_lines(tmp_path / "a.jsonl", [TASK]), raw=True)
    assert learned(tokenizer, raw) == " 4<|im_end|>"


def test_every_token_of_a_text_is_predicted_once(read, tokenizer, tmp_path):
    text = "Thé quick brown fox.\n" * 9
    (tmp_path / "a.txt").write_text(text)
    pieces = read(tmp_path / "a.txt", 16)
    assert max(map(len, pieces)) == 16
    joined = pieces[0][:1] + [token for piece in pieces for token in piece[1:]]
    assert tokenizer.decode(joined) == text + "<|im_end|>"
    assert read(write_lines(tmp_path / "a.jsonl", [{"text": text}]), 16) == pieces
    (tmp_path / "a.txt").write_text(f"\n{text} \n\n", newline="\r\n")
    assert read(tmp_path / "a.txt", 16) == pieces


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_marks_line_endings_blank_lines_and_case_change_nothing(read, tmp_path, encoding):
    untidy = '\r\n{"Prompt": "2+2", "ANSWER": "4"}\r\n \r\n' + json.dumps(TASK)
    (tmp_path / "B.JSONL").write_bytes(untidy.encode(encoding))
    assert read(tmp_path / "B.JSONL") == read(write_lines(tmp_path / "a.jsonl", [TASK, TASK]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "cut', "each line must be one JSON object"),
        (b"[" * 100_000, "each line must be one JSON object"),
        (b"[1]", "expected an object"),
        (b'{"question": "a"}', "expected an object"),
        (b'{"text": 3}', '"text" must be a string'),
        (b'{"text": "\\ud800"}', '"text" must be a string'),
        (b'{"text": "caf\xe9"}', "save the file as UTF-8"),
        (b'{"prompt": "a", "answer": " "}', "may not be blank"),
        (b'{"prompt": "%s", "answer": "b"}' % (b"7" * 200), "raise max_length"),
        (b'{"messages": "hello"}', "must be a list"),
        (b'{"messages": [{"role": "user"}]}', '"content" must be a string'),
        (b'{"messages": [{"role": "user", "content": "a"}]}', "needs a reply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_line_is_named_by_number(read, tmp_path, line, message):
    (tmp_path / "a.jsonl").write_bytes(json.dumps(TASK).encode() + b"\n\n" + line + b"\n")
    with pytest.raises(DistillError, match=rf"a\.jsonl:3: .*{re.escape(message)}"):
        read(tmp_path / "a.jsonl")


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
@pytest.mark.parametrize("content", ["", "\n \n"])
def test_an_empty_file_is_refused(read, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(DistillError, match="is empty"):
        read(tmp_path / name)


def test_json_lines_under_another_name_are_not_learned_as_prose(read, tmp_path):
    with pytest.raises(DistillError, match=r"a\.txt:1: .*\.jsonl"):
        read(write_lines(tmp_path / "a.txt", [TASK]))


def test_a_data_set_is_streamed_by_split(read, tmp_path):
    (tmp_path / "set").mkdir()
    train = write_lines(tmp_path / "set/train.jsonl", [TASK, {"text": "prose"}])
    test = write_lines(tmp_path / "set/test.jsonl", [{"text": "other"}])
    assert read(f"hf:{tmp_path}/set") == read(train)
    assert read(f"hf:{tmp_path}/set@test") == read(test)
    with pytest.raises(DistillError, match="cannot be read"):
        read(f"hf:{tmp_path}/set@absent")
    write_lines(train, [TASK, {"prompt": "no answer"}])
    with pytest.raises(DistillError, match="row 2: expected an object"):
        read(f"hf:{tmp_path}/set")


def test_each_epoch_has_every_example_once_in_a_new_order(tmp_path):
    write_corpus(tmp_path / "corpus", ([n] * (2 + n % 3) for n in range(15)))
    corpus = Corpus(tmp_path / "corpus", seed=0)
    drawn = [int(example[0]) for step in range(5) for example in corpus.draw(step, 6)]
    assert sorted(drawn[:15]) == sorted(drawn[15:]) == list(range(15))
    assert drawn[:15] != drawn[15:]
