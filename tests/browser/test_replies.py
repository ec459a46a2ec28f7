"""Streaming, stopping, retrying and errors."""

from mock_server import PATIENCE
from playwright.sync_api import expect


def test_a_reply_streams_and_joins_the_history(chat, mock):
    stream = mock.stream().delta(role="assistant", content="").delta()
    chat.send("<b>Hi</b>")
    expect(chat.questions.locator("p")).to_have_text("<b>Hi</b>")
    expect(chat.reply).to_contain_text("Reading the prompt")

    stream.delta(reasoning_content="Let me *see*")
    expect(chat.reply).to_contain_text("Thinking")
    expect(chat.reply.locator("details")).not_to_have_attribute("open", "")
    chat.reply.get_by_text("Reasoning").click()
    expect(chat.reply.locator("details em")).to_have_text("see")

    stream.delta(content="Hel")
    expect(chat.answer).to_have_text("Hel")
    for byte in 'data: {"choices": [{"delta": {"content": "lo é😀"}}]}\r\n\r\n'.encode():
        stream.raw(bytes([byte]))
    stream.finish()
    expect(chat.reply).to_contain_text("12.3 tokens/s · 42 tokens · prompt 150 tokens/s")
    expect(chat.page.get_by_role("status")).to_have_text("Hello é😀")

    mock.stream().delta(content="More").finish("length")
    chat.ask("Go on")
    expect(chat.reply).to_contain_text("Cut short")
    assert mock.requests[1] == {
        "model": "tiny",
        "stream": True,
        "messages": [
            {"role": "user", "content": "<b>Hi</b>"},
            {"role": "assistant", "content": "Hello é😀", "reasoning_content": "Let me *see*"},
            {"role": "user", "content": "Go on"},
        ],
    }


def test_stop_and_retry(chat, mock):
    stream = mock.stream().delta(content="First")
    chat.send("Hi")
    expect(chat.answer).to_have_text("First")
    chat.prompt.fill("Too early")
    chat.prompt.press("Enter")
    chat.button("Stop").click()
    assert stream.abandoned.wait(PATIENCE)
    expect(chat.reply).to_contain_text("Stopped")
    expect(chat.prompt).to_have_value("Too early")

    mock.refuse(429, message="the queue is full")
    chat.retry()
    expect(chat.notice).to_contain_text("the queue is full")
    expect(chat.answer).to_have_text("First")

    mock.say("Second")
    chat.retry()
    expect(chat.notice).to_have_count(0)
    assert mock.requests == [mock.requests[0]] * 3
    chat.reload()
    expect(chat.replies.locator("> .markdown")).to_have_text(["Second"])


def test_a_message_that_got_no_answer_joins_the_next(chat, mock):
    mock.stream()
    with chat.page.expect_response("**/v1/chat/completions"):
        chat.send("One")
    chat.prompt.press("Escape")
    chat.wait()
    mock.say("Fine")
    chat.ask("Two")
    assert mock.requests[1]["messages"] == [{"role": "user", "content": "One\n\nTwo"}]


def test_an_overflow_is_explained_and_the_message_can_be_taken_back(chat, mock):
    mock.say("Hello")
    chat.ask("Hi")
    mock.refuse(400, type="exceed_context_size_error", n_prompt_tokens=5000, n_ctx=4096)
    chat.ask("Long")
    expect(chat.reply).to_contain_text("has 5,000 tokens, and the context holds 4,096")
    chat.button("Edit message").click()
    chat.reload()
    expect(chat.questions).to_have_count(1)
    expect(chat.prompt).to_have_value("Long")


def test_an_edit_goes_on_in_a_copy(chat, mock):
    for text in ("One", "Two", "Three"):
        mock.say(f"To {text}")
        chat.ask(text)
    second, box = chat.questions.nth(1), chat.page.get_by_label("Edited text")
    second.get_by_role("button", name="Edit").click()
    box.press("Escape")
    second.get_by_role("button", name="Edit").click()
    expect(box).to_have_value("Two")
    mock.say("To Deux")
    box.fill("Deux")
    box.press("Enter")
    expect(chat.answer).to_have_text("To Deux")
    chat.wait()
    assert [each["content"] for each in mock.requests[-1]["messages"]] == ["One", "To One", "Deux"]

    chat.reload()
    expect(chat.questions.locator(".bubble")).to_have_text(["One", "Deux"])
    expect(chat.chats).to_have_text(["One (edited)", "One"])
    chat.chats.last.click()
    expect(chat.questions.locator(".bubble")).to_have_text(["One", "Two", "Three"])


def test_failures_are_shown_beside_what_arrived(chat, mock):
    for ending, message in [
        (b'data: {"error": {"message": "<i>stopping</i>"}}\n\n', "<i>stopping</i>"),
        (b"data: {oops\n\n", "not JSON"),
        (b"", "connection was lost"),
    ]:
        mock.stream().delta(content="Part").raw(ending).close()
        chat.ask("Hi")
        expect(chat.answer).to_have_text("Part")
        expect(chat.reply.locator(".failure")).to_contain_text(message)
    mock.shutdown()
    mock.server_close()
    chat.ask("Anyone?")
    expect(chat.reply).to_contain_text("cannot be reached")


def test_code_is_copied_while_it_streams(chat, mock):
    stream = mock.stream().delta(content="```py\nif a < b:\n\tgo()")
    chat.send("Hi")
    button = chat.answer.get_by_role("button")
    button.click()
    expect(button).to_have_text("Copied")
    assert chat.page.evaluate("navigator.clipboard.readText()") == "if a < b:\n\tgo()"

    stream.delta(content="\n```\nDone").finish()
    chat.wait()
    expect(button).to_be_focused()
    # As on a page that is served over a network without TLS.
    chat.page.evaluate("""() => {
      window.realClipboard = navigator.clipboard;
      Object.defineProperty(navigator, "clipboard", { value: undefined });
    }""")
    chat.reply.locator("footer").get_by_text("Copy").click()
    assert chat.page.evaluate("realClipboard.readText()").endswith("```\nDone")


def test_the_page_follows_a_reply_until_the_reader_scrolls_up(chat, mock):
    stream = mock.stream().delta(content="Line\n\n" * 100 + "Middle")
    chat.send("Hi")
    expect(chat.answer.get_by_text("Middle")).to_be_in_viewport()
    chat.questions.scroll_into_view_if_needed()
    stream.delta(content="\n\nLine" * 100).finish()
    chat.wait()
    expect(chat.questions).to_be_in_viewport()


def test_a_long_reply_in_many_pieces_arrives_whole(chat, mock):
    stream = mock.stream()
    for index in range(3000):
        stream.delta(content=f"Paragraph **{index}** of a long reply, with `code`.\n\n")
    stream.finish()
    chat.ask("Hi")
    expect(chat.answer.locator("strong")).to_have_count(3000)
