"""`lathe run`, through pipes and through a pseudo-terminal."""

import json
import re
import shutil
import signal
import subprocess
import termios
import textwrap

import pytest
from scripted_model import write_scripted_model
from several_models import mock_hub
from terminal import Terminal
from tokenizers import Tokenizer

__all__ = ["mock_hub"]

NOTE = r"\[(stopped; )?tokens: read (\d+).*?, wrote (\d+).*?, context (\d+)/\d+\]"


class Chat(Terminal):
    def enter(self, keys, pattern):
        self.type(keys + "\r")
        match = self.expect(pattern)
        self.expect("> ")
        return match

    def prompt_size(self, keys):
        note = self.enter(keys, NOTE)
        return int(note[4]) - int(note[3])


@pytest.fixture(scope="module")
def model(oracles):
    return oracles / "llama"


@pytest.fixture(scope="module")
def tokenizer(model):
    return Tokenizer.from_file(str(model / "tokenizer.json"))


@pytest.fixture(scope="module")
def always(tokenizer):
    """Flags that make the model write one character again and again."""
    return lambda character: ("--temp", "0", "-l", f"{tokenizer.encode(character).ids[0]}+100")


@pytest.fixture(scope="module")
def size_of(tokenizer):
    """The length of the prompt for messages of the user and the model in turn."""

    def count(*messages, system=None):
        turns = [(("user", "assistant")[i % 2], text) for i, text in enumerate(messages)]
        turns = [("system", system), *turns] if system else turns
        text = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
        return len(tokenizer.encode(text + "<|im_start|>assistant\n").ids)

    return count


@pytest.fixture
def run(lathe):
    def call(*arguments, piped=b"", status=0):
        command = [lathe, "run", *arguments]
        done = subprocess.run(command, input=piped, capture_output=True, timeout=60, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout.decode(), done.stderr.decode()

    return call


@pytest.fixture
def chat(lathe, model, always):
    terminals = []

    def start(*flags, says="x", model=model):
        terminals.append(Chat([lathe, "run", model, "-t", "1", *always(says), *flags]))
        terminals[-1].expect("> ")
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.close()


def read_tokens(log):
    return int(re.search(NOTE, log)[2])


def test_answers_once_with_only_the_reply_on_standard_output(run, model, always, size_of):
    reply, log = run(model, "Hello", "-n", "3", "--system", "Be brief.", *always("x"))
    assert reply == "xxx\n"
    assert read_tokens(log) == size_of("Hello", system="Be brief.") and "\x1b" not in log


def test_every_way_to_give_the_prompt_is_the_same(run, model):
    flags = ("-n", "16", "-s", "7")
    expected = run(model, "One\n\ntwo\nthree", *flags)[0]
    assert run("-m", model, "One\n\ntwo\nthree", *flags)[0] == expected
    assert run("One\n\ntwo\nthree", "-m", model, *flags, "-t", "-1")[0] == expected
    assert run(model, *flags, piped=b"One\n\ntwo\nthree\n")[0] == expected
    assert run(model, "One", *flags, piped=b"\xef\xbb\xbftwo\r\nthree\r\n")[0] == expected
    assert run(model, "One\n\ntwo\nthree", "-n", "16", "-s", "8")[0] != expected


def test_unquoted_words_are_one_prompt(run, model, size_of):
    words = ["why", "is", "[a,b]", "-", "-5"]
    size = size_of(" ".join(words))
    for arguments in (
        [model, *words, "-n", "1"],
        [model, words[0], "-n", "1", *words[1:]],
        ["-n1", *words[:2], f"--model={model}", *words[2:]],
        ["-m", model, "-n", "1", words[0], "--", *words[1:]],
    ):
        assert read_tokens(run(*arguments)[1]) == size, arguments


@pytest.mark.parametrize("raw", [[], ["--raw"]])
def test_a_schema_holds_the_answer(run, model, tmp_path, raw):
    schema = {"properties": {"n": {"enum": [7]}}, "required": ["n"], "additionalProperties": False}
    schema = json.dumps(schema | {"type": "object"})
    (tmp_path / "schema.json").write_text(schema, encoding="utf-16")
    for given in (schema, tmp_path / "schema.json"):
        assert json.loads(run(model, "Hello", "--json-schema", given, *raw)[0]) == {"n": 7}
    assert "incomplete" in run(model, "Hello", "-j", schema, "-n", "1", *raw)[1]
    assert "missing.json" in run(model, "Hello", "-j", "missing.json", status=1)[1]


def test_a_prompt_may_be_the_name_of_a_command(run, model, size_of):
    assert read_tokens(run(model, "list", "-n", "1")[1]) == size_of("list")


def test_stops_before_a_stop_string(run, model, always):
    reply, log = run(model, "--stop", "y", "--stop", "xxx", "Hello", *always("x"))
    assert (reply, re.search(NOTE, log)[3]) == ("", "3")


def test_a_special_token_is_text_unless_the_prompt_is_raw(run, model, size_of):
    assert read_tokens(run(model, "<|im_end|>", "-n", "1")[1]) > size_of("<|im_end|>")
    assert read_tokens(run(model, "<|im_end|>", "-n", "1", "--raw")[1]) == 1


def test_a_model_without_a_template_points_to_raw(run, model, always, tmp_path):
    base = shutil.copytree(model, tmp_path / "base")
    settings = json.loads((base / "tokenizer_config.json").read_text())
    del settings["chat_template"]
    (base / "tokenizer_config.json").write_text(json.dumps(settings))
    assert "--raw" in run(base, "Hello", status=1)[1]
    assert run(base, "Hello", "--raw", "-n", "2", *always("x"))[0] == "xx\n"


@pytest.mark.parametrize(
    "flags",
    ["-t -2", "-c -1", "-b 0", "-c 1k", "-n -5", "--temp -1", "--temp nan", "--top-p 2", "-s -2"]
    + [
        "--isa sse",
        "-l 5",
        "-l 5+inf",
        "--raw --system x",
        "--raw --image x",
        '--json-schema {"type":"string","pattern":"("}',
    ],
)
def test_bad_flags_are_wrong_usage(run, model, flags):
    assert run(model, "Hello", *flags.split(), status=2)[1]


def test_a_refused_model_gets_no_advice(run, model, tmp_path):
    other = shutil.copytree(model, tmp_path / "other")
    config = json.loads((other / "config.json").read_text())
    (other / "config.json").write_text(json.dumps(config | {"model_type": "unheard_of"}))
    log = run(other, "Hello", status=1)[1]
    assert "unheard_of" in log and "--quantize" not in log


def test_a_download_runs_by_its_address_or_short_name(run, mock_hub):
    replies = {
        run(name, "Hello", "-n", "4", "--temp", "0")[0]
        for name in ("hf.co/org/repo", "https://huggingface.co/org/repo/tree/main", "repo")
    }
    assert len(replies) == 1


def test_input_that_cannot_be_answered(run, model):
    assert "MODEL" in run(status=2)[1]
    assert "nothing to answer" in run(model, status=2)[1]
    assert "not text" in run(model, piped=b"a\0b", status=1)[1]
    assert "over the limit" in run(model, piped=b"a" * 17_000_000, status=1)[1]
    assert "raise --ctx-size" in run(model, "word " * 100, "-c", "64", status=1)[1]
    for flags in ([], ["--raw"]):
        assert "raise --ctx-size" in run(model, *flags, piped=b"word " * 3_000_000, status=1)[1]


def test_remembers_until_cleared(chat, size_of):
    terminal = chat("-n", "2", "--system", "Hi")
    assert terminal.prompt_size("One") == size_of("One", system="Hi")
    terminal.enter("/help", "/clear")
    terminal.enter("/typo", "There is no /typo")
    assert terminal.prompt_size("/a/path") == size_of("One", "xx", "/a/path", system="Hi")
    terminal.enter("/CLEAR ", "new conversation")
    assert terminal.prompt_size("Two") == size_of("Two", system="Hi")


def test_an_unknown_command_never_reaches_the_model(chat, size_of):
    terminal = chat("-n", "1")
    terminal.enter("/sytem Be brief.", r"There is no /sytem; did you mean /system\?")
    terminal.enter("/show info", "There is no /show")
    terminal.enter("/clear the table", "takes nothing")
    assert terminal.prompt_size(" /tmp is full") == size_of(" /tmp is full")


def test_the_system_message_can_change(chat, size_of):
    terminal = chat("-n", "1", "--system", "Old")
    terminal.enter("/system", "is: Old")
    terminal.enter("/system Be very brief.", "is: Be very brief.")
    assert terminal.prompt_size("One") == size_of("One", system="Be very brief.")
    terminal.enter('/set system ""', "the template's")
    assert terminal.prompt_size("Two") == size_of("One", "x", "Two")


def test_triple_quotes_enclose_several_lines(chat, size_of):
    terminal = chat("-n", "1")
    for line in ['"""One', "", "/exit"]:
        terminal.type(line + "\r")
        terminal.expect(r"\.\.\. ")
    assert terminal.prompt_size('two"""') == size_of("One\n\n/exit\ntwo")


def test_settings_change_and_a_bad_one_changes_nothing(chat):
    terminal = chat("-n", "1")
    terminal.enter("/set n-predict 3", "is now 3")
    assert terminal.enter("One", NOTE)[3] == "3"
    terminal.enter("/set parameter num_predict 2", "is now 2")
    terminal.enter("/set n-predict many", "expected a whole number")
    terminal.enter("/set tmep 1", r"did you mean temp\?")
    terminal.enter("/set top_k", "give a value")
    terminal.enter("/set top_k 7", "is now 7")
    terminal.enter("/set", r"(?s)n-predict +2\r.*temp +0\r.*top-k +7\r")
    assert terminal.enter("Two", NOTE)[3] == "2"


def test_a_retry_replaces_the_last_reply_with_another(chat, always, tmp_path):
    terminal = chat("-n", "12", "-s", "1")
    terminal.enter("/retry", "no reply to retry")
    terminal.enter(f"/set logit-bias {always('x')[-1].replace('+', '-')}", "is now")
    terminal.enter("/set temp 2", "is now")
    replies = set()
    for keys in ["One", "/retry", "/retry"]:
        terminal.enter(keys, NOTE)
        terminal.enter(f"/save {tmp_path}/chat.json", "Saved 1 exchange ")
        replies.add(json.loads((tmp_path / "chat.json").read_text())["messages"][1]["content"])
    assert len(replies) == 3


def test_a_saved_chat_goes_on_and_no_other_file_is_replaced(chat, oracles, size_of, tmp_path):
    saved = tmp_path / "my chat.json"
    first = chat("-n", "1", "--system", "Hi", model=oracles / "glm5v")
    first.enter(f"/image {oracles}/glm5v/{SMALL[0]}", "next message")
    first.prompt_size("Öne")
    first.enter(f"/save {saved}", "Saved 1 exchange ")
    assert saved.stat().st_mode & 0o777 == 0o600
    kept = saved.read_bytes()
    first.enter("/clear", "new conversation")
    first.enter(f"/save {saved}", "exists already")
    assert saved.read_bytes() == kept

    second = chat("-n", "1", model=oracles / "glm5v")
    second.enter(f"/load {saved}", "Loaded 1 exchange")
    assert second.prompt_size("Two") == size_of("Öne", "x", "Two", system="Hi") + SMALL[1]
    second.enter("/save", "Saved 2 exchanges")


def test_a_chat_of_each_version_loads_and_a_bad_file_loses_nothing(
    chat, oracles, size_of, tmp_path
):
    stored = oracles.parent / "stored/v1/chat.json"
    good = json.loads(stored.read_text())
    terminal = chat("-n", "1")
    terminal.enter(f"/load {stored}", "Loaded 1 exchange")
    for content, complaint in [
        ([], "not a chat"),
        (good | {"version": 2}, "newer lathe"),
        (good | {"messages": good["messages"][:2]}, "message 3 is missing"),
        (good | {"messages": good["messages"][::-1]}, 'message 1 must have the role "user"'),
        (good | {"messages": [{"role": "user", "content": 5}]}, "must have a string"),
    ]:
        (tmp_path / "bad.json").write_text(json.dumps(content))
        terminal.enter(f"/load {tmp_path}/bad.json", complaint)
    assert terminal.prompt_size("Two") == size_of("One", "xx", "Two", system="Be brief.")


def test_another_model_takes_the_conversation_over(chat, oracles, size_of, tmp_path):
    terminal = chat("-n", "1")
    terminal.prompt_size("One")
    terminal.enter("/model nothing-like-it", "lathe pull")
    terminal.enter(f"/model {tmp_path}", "error")
    assert terminal.prompt_size("Two") == size_of("One", "x", "Two")
    terminal.enter("/set n-predict 0", "is now")
    terminal.enter(f"/model {oracles}/glm5v", "talking to .*glm5v")
    terminal.enter(f"/image {oracles}/glm5v/{SMALL[0]}", "next message")
    note = terminal.enter("Six", NOTE)
    assert (int(note[3]), int(note[4])) == (0, size_of("One", "x", "Two", "x", "Six") + SMALL[1])


def test_lines_break_between_words_but_not_in_code(lathe, oracles, run, tmp_path):
    prose, code = "several short words " * 9 + "end", "x = " + "1 + " * 30 + "1"
    text = f"{prose}\n```\n{code}\n```\n{'日本語' * 20}\n"
    pieces = [text[:78], text[78:250], text[250:]]
    model = write_scripted_model(tmp_path / "model", oracles, {"": pieces})
    terminal = Chat([lathe, "run", model, "-t", "1", "--temp", "0", "Hello"])
    shown = terminal.expect(NOTE).string.encode("latin-1").decode().replace("\r", "")
    terminal.close()
    lines = [*textwrap.wrap(prose, 80), "```", code, "```", *textwrap.wrap("日本語" * 20, 40)]
    assert "\n".join(lines) in shown
    assert run(model, "Hello", "--temp", "0")[0] == text


# The rows of the two pictures, each with its two delimiters.
SMALL, LARGE = ("84x56.png", 6 + 2), ("100x75.png", 12 + 2)


def test_images_go_before_the_prompt(run, oracles, model, size_of):
    seeing = oracles / "glm5v"
    images = ("--image", seeing / SMALL[0], "--image", seeing / LARGE[0])
    log = run(seeing, *images, "Hello", "-n", "1")[1]
    assert read_tokens(log) == size_of("Hello") + SMALL[1] + LARGE[1]
    assert "--mmproj" in run(model, *images, "Hello", status=1)[1]
    for name in ("config.json", "missing.png"):
        assert name in run(seeing, "--image", seeing / name, "Hello", status=1)[1]


def test_an_image_goes_with_the_next_message_and_stays(chat, oracles, size_of, tmp_path):
    picture = shutil.copy(oracles / "glm5v" / SMALL[0], tmp_path / "A b.png")
    terminal = chat("-n", "1", model=oracles / "glm5v")
    terminal.enter("/image", "Name a file")
    terminal.enter("/image missing.png", "error.*missing.png")
    terminal.enter(f"/Image '{picture}' ", "next message")
    assert terminal.prompt_size("One") == size_of("One") + SMALL[1]
    terminal.enter(f"/image {tmp_path}/A\\ b.png", "next message")
    assert terminal.prompt_size("Two") == size_of("One", "x", "Two") + 2 * SMALL[1]


def test_edits_characters_and_recalls_messages(chat, size_of):
    terminal = chat("-n", "1")
    assert terminal.prompt_size("né日本\x7f\t🙂") == size_of("né日\t🙂")
    assert terminal.prompt_size("\x1b[A!") == size_of("né日\t🙂", "x", "né日\t🙂!")


@pytest.mark.parametrize("line_end", ["\r", "\n", "\r\n"])
@pytest.mark.parametrize("wrapping", ["\x1b[200~{}\x1b[201~", "{}"], ids=["bracketed", "plain"])
def test_a_paste_is_one_message(chat, size_of, wrapping, line_end):
    text = "def é():\n\treturn 1\n\n/exit"
    keys = wrapping.format(text.replace("\n", line_end))
    assert chat("-n", "1").prompt_size(keys) == size_of(text)


def test_a_long_paste_survives(chat, size_of):
    text = "a long line " * 1000 + "\n\tand more" * 2000
    refusal = chat().enter(f"\x1b[200~{text}\x1b[201~", r"a prompt of (\d+) tokens")
    assert int(refusal[1]) == size_of(text)


def test_ctrl_c_stops_the_reply_and_keeps_the_chat(chat, size_of):
    terminal = chat("-c", "32768", "--stop", "y")
    terminal.type("One\r")
    terminal.expect("xxx")
    terminal.type("\x03")
    note = terminal.expect(NOTE)
    assert note[1]
    terminal.expect("> ")
    terminal.type("Two\r")
    terminal.expect("xxx")
    terminal.type("\x03")
    after = terminal.expect(NOTE)
    assert int(after[4]) - int(after[3]) == size_of("One", "x" * int(note[3]), "Two")


def test_ctrl_c_during_prefill_withdraws_the_message(chat, size_of):
    terminal = chat("-c", "131072", "-b", "1", "-n", "1")
    terminal.type("\x1b[200~" + "x" * 100_000 + "END\x1b[201~\r")
    terminal.expect(r"(?s)END.*\n")
    terminal.type("\x03")
    assert terminal.expect(NOTE).group(1, 3) == ("stopped; ", "0")
    terminal.expect("> ")
    assert terminal.prompt_size("Two") == size_of("Two")


def test_ctrl_c_at_the_prompt_discards_the_line(chat, size_of):
    terminal = chat("-n", "1")
    terminal.type("unwanted")
    terminal.expect("unwanted")
    terminal.type("\x03")
    terminal.expect("> ")
    assert terminal.prompt_size("One") == size_of("One")


def test_a_full_context_is_announced_and_the_chat_goes_on(chat, size_of):
    terminal = chat("-c", "128")
    terminal.enter("One", "cut short: the context of 128 tokens is full")
    terminal.enter("word " * 100, "shorten it")
    note = terminal.enter("Two", NOTE)
    assert 'forgot 1 of 1 earlier exchanges, up to and including "One"' in note.string
    assert int(note[3]) >= 128 - size_of("Two")


def test_forgetting_keeps_the_system_message_and_the_latest_exchange(chat, size_of):
    old, recent, new = "a" * 60, "b" * 5, "c" * 20
    context = size_of(old, "x", recent, "x", new, system="Hi") - 1
    terminal = chat("-c", str(context), "-n", "1", "--system", "Hi")
    terminal.prompt_size(old)
    terminal.prompt_size(recent)
    assert terminal.prompt_size(new) == size_of(recent, "x", new, system="Hi")


def test_a_reply_cannot_drive_the_terminal(chat, run, model, always):
    shown = chat("-n", "3", says="\x1b").enter("One", NOTE).string
    assert "\ufffd" * 3 in shown.encode("latin-1").decode() and "\x1b\x1b" not in shown
    assert run(model, "One", "-n", "3", *always("\x1b"))[0] == "\x1b\x1b\x1b\n"


@pytest.mark.parametrize("keys", ["\x04", "/exit\r", None])
def test_leaves_the_terminal_as_it_was(chat, keys):
    terminal = chat("-n", "1")
    terminal.prompt_size("One")
    if keys:
        terminal.type(keys)
    else:
        terminal.process.terminate()
    terminal.expect(r"\x1b\[\?2004l")
    assert terminal.process.wait(60) == (0 if keys else -signal.SIGTERM)
    assert termios.tcgetattr(terminal.device) == terminal.first_mode
