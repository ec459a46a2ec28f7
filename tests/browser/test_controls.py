"""Settings, images, the API key and the narrow layout."""

import base64
import io

from PIL import Image
from playwright.sync_api import expect

LOOPED = {"loops": 4, "max_loops": 8, "exit_gate": True, "exit_threshold": 1}
DELIVER = """(target, [kind, name, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name, { type: "image/png" }));
  const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  target.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


def picture(kind="png"):
    file = io.BytesIO()
    Image.new("RGB", (8, 6), "teal").save(file, kind)
    return file.getvalue()


def pick(chat, name, data, kind=None):
    with chat.page.expect_file_chooser() as chooser:
        chat.button("Attach files").click()
    chooser.value.set_files(
        {"name": name, "mimeType": kind or f"image/{name[-3:]}", "buffer": data}
    )


def test_a_plain_model_is_offered_only_what_it_can_do(chat):
    expect(chat.page.get_by_role("combobox", name="Model")).to_be_hidden()
    expect(chat.page.get_by_role("switch")).to_be_hidden()
    expect(chat.page.get_by_label("Depth")).to_be_hidden()
    chat.prompt.evaluate(DELIVER, ["paste", "a.png", list(picture())])
    expect(chat.notice).to_contain_text("cannot see images")
    chat.button("Settings").click()
    expect(chat.page.get_by_label("Exit threshold")).to_be_hidden()


def test_settings_reach_the_request_and_depth_stays_with_its_model(visit, mock):
    mock.props |= {"depth": LOOPED, "chat_template": "{{ enable_thinking }}"}
    chat = visit(mock.url)
    expect(chat.page.get_by_label("Depth")).to_have_value("4")
    chat.page.get_by_label("Depth").select_option("2")
    chat.page.get_by_role("switch", name="Think").uncheck()
    chat.configure({"System prompt": "Be brief", "Temperature": "0", "Exit threshold": "0.5"})
    mock.say("Yes")
    chat.ask("Hi")
    common = {
        "messages": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}],
        "temperature": 0,
        "chat_template_kwargs": {"enable_thinking": False},
        "stream": True,
    }
    assert mock.requests[0] == common | {"model": "tiny", "loops": 2, "exit_threshold": 0.5}

    chat.reload()
    expect(chat.page.get_by_label("Depth")).to_have_value("2")
    mock.props["model_alias"] = "another"
    mock.say("Yes")
    chat.retry()
    assert mock.requests[1] == common | {"model": "another"}


def test_thinking_starts_as_the_server_has_it(visit, mock):
    mock.props |= {"reasoning": False, "chat_template": "<think>"}
    chat = visit(mock.url)
    expect(chat.page.get_by_role("switch")).not_to_be_checked()
    mock.say("Yes")
    chat.ask("Hi")
    assert mock.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_images_are_pasted_dropped_and_picked(visit, mock):
    mock.props["modalities"]["vision"] = True
    chat = visit(mock.url)
    pick(chat, "broken.png", b"not a picture")
    expect(chat.notice).to_contain_text("broken.png was not attached")
    pick(chat, "picked.bmp", picture("bmp"))
    for kind, name in [("paste", "pasted.png"), ("drop", "dropped.png"), ("drop", "extra.png")]:
        chat.prompt.evaluate(DELIVER, [kind, name, list(picture())])
    chat.button("Remove extra.png").click()
    mock.say("Teal")
    chat.ask("Colour?")

    *images, text = mock.requests[0]["messages"][0]["content"]
    assert text == {"type": "text", "text": "Colour?"}
    prefix = "data:image/png;base64,"
    converted, *unchanged = [
        base64.b64decode(image["image_url"]["url"].removeprefix(prefix)) for image in images
    ]
    assert unchanged == [picture()] * 2
    assert Image.open(io.BytesIO(converted), formats=["png"]).size == (8, 6)
    chat.reload()
    expect(chat.questions.get_by_role("img")).to_have_count(3)


def test_text_files_arrive_as_they_were_saved(chat, mock):
    pick(chat, "paper.pdf", b"%PDF\0\1", "application/pdf")
    expect(chat.notice).to_contain_text("neither plain text nor an image")
    pick(chat, "old.txt", "café".encode("cp1252"), "text/plain")
    expect(chat.notice).to_contain_text("save it as that")
    pick(chat, "big.txt", b"x" * (2**20 + 1), "text/plain")
    expect(chat.notice).to_contain_text("over 1 MiB")
    for encoding in ("utf-8-sig", "utf-16"):
        pick(chat, f"{encoding}.md", "<b>café</b>\r\n```\r\n".encode(encoding), "text/markdown")
    mock.say("Coffee")
    chat.ask("What?")

    files = "".join(
        f"File: {encoding}.md\n````\n<b>café</b>\n```\n````\n\n"
        for encoding in ("utf-8-sig", "utf-16")
    )
    assert mock.requests[0]["messages"] == [{"role": "user", "content": files + "What?"}]
    chat.reload()
    chat.questions.get_by_text("utf-16.md").click()
    expect(chat.questions.locator("pre").last).to_have_text("<b>café</b> ```")


def test_the_meter_shows_the_open_chats_share_of_the_context(chat, mock):
    meter = chat.page.get_by_role("meter")
    expect(meter).to_be_hidden()
    mock.say("Yes")
    chat.ask("Hi")
    expect(chat.page.locator("#composer")).to_contain_text("1,050 of 4,096 tokens")
    assert meter.evaluate("meter => Math.round(meter.value * 4096)") == 1050
    chat.new_chat()
    expect(meter).to_be_hidden()


def test_a_key_is_asked_for_until_it_is_right(visit, mock):
    mock.key = "secret"
    chat = visit(mock.url)
    chat.button("Cancel").click()
    chat.button("Try again").click()
    chat.give_key("wrong")
    expect(chat.page.get_by_role("dialog")).to_contain_text("refused that key")
    chat.give_key(" secret ")
    expect(chat.notice).to_have_count(0)
    chat.reload()
    mock.say("In")
    chat.ask("Hi")
    expect(chat.answer).to_have_text("In")
    assert "secret" not in chat.page.evaluate("JSON.stringify(localStorage)")


def test_the_page_waits_for_a_loading_model(visit, mock):
    mock.loading = True
    chat = visit(mock.url)
    expect(chat.notice).to_contain_text("loading")
    mock.loading = False
    expect(chat.page.get_by_role("heading", level=1)).to_have_text("tiny")
    expect(chat.notice).to_have_count(0)


def test_a_narrow_page_never_scrolls_sideways_and_has_a_drawer(visit, mock):
    mock.props |= {"depth": LOOPED, "model_alias": "m" * 200}
    chat = visit(mock.url, width=360)
    word = "w" * 300
    mock.say(f"{word}\n\n```\n{word}\n```\n\n|{word}|\n|-|\n\n" + "> - " * 20 + word)
    chat.ask(word)
    for selector in ("html", "#scroller", ".reply > .markdown"):
        assert chat.page.locator(selector).evaluate("box => box.scrollWidth <= box.clientWidth")

    expect(chat.chats).to_be_hidden()
    chat.button("Chats").press("Enter")
    expect(chat.chats).to_be_visible()
    chat.page.keyboard.press("Escape")
    expect(chat.chats).to_be_hidden()
    chat.button("Chats").click()
    chat.new_chat()
    expect(chat.chats).to_be_hidden()
    expect(chat.prompt).to_be_focused()
