"""Chats in the browser's storage."""

import json
import random
import re

import pytest
from mock_server import PATIENCE, ROOT
from playwright.sync_api import expect

COUNT_MESSAGES = """() => new Promise((resolve) => {
  indexedDB.open("lathe").onsuccess = ({ target }) => {
    const count = target.result.transaction("messages").objectStore("messages").count();
    count.onsuccess = () => resolve(count.result);
  };
})"""
RESTORE = """({ version, chats, messages, settings }) => new Promise((resolve) => {
  Object.assign(localStorage, settings);
  const request = indexedDB.open("lathe", version);
  request.onupgradeneeded = ({ target: { result } }) => {
    const stores = [["chats", "id", chats], ["messages", ["chat", "id"], messages]];
    for (const [name, keyPath, records] of stores) {
      const store = result.createObjectStore(name, { keyPath });
      for (const record of records) store.put(record);
    }
  };
  request.onsuccess = () => resolve(request.result.close());
})"""


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_what_each_version_of_the_page_stored_opens_whole(visit, mock, context, version):
    stored = json.loads((ROOT / f"tests/data/stored/{version}/chat-page.json").read_text())
    with context.new_page() as blank:
        blank.goto(f"{mock.url}/css/base.css")
        blank.evaluate(RESTORE, stored)
    chat = visit(mock.url)
    chat.chats.click()
    expect(chat.questions.locator(".bubble")).to_have_text(["Colour?", "More"])
    expect(chat.questions.get_by_role("img", name="teal.png")).to_be_visible()
    expect(chat.replies.locator("> .markdown")).to_have_text(["Teal", "So far"])
    expect(chat.reply).to_contain_text("Stopped.")

    mock.say("Fine")
    chat.ask("Go on")
    system, first, reply, second, *_ = mock.requests[0]["messages"]
    assert system == {"role": "system", "content": "Be brief"}
    assert first["content"][0]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    assert reply == {"role": "assistant", "content": "**Teal**", "reasoning_content": "Hm"}
    assert ("a note" in second["content"]) == (version == "v2")
    chat.reload()
    expect(chat.replies).to_have_count(3)


def test_chats_are_kept_until_deleted(chat, mock):
    for title in ("First", "<i>Second</i>"):
        chat.new_chat()
        mock.say(f"To {title}")
        chat.ask(title)
    chat.reload()
    expect(chat.chats).to_have_text(["<i>Second</i>", "First"])
    expect(chat.answer).to_have_text("To <i>Second</i>")
    chat.chats.last.click()
    expect(chat.answer).to_have_text("To First")

    chat.button("Delete First").click()
    chat.button("Cancel").click()
    chat.delete("<i>Second</i>")
    expect(chat.chats).to_have_text(["First"])
    assert chat.page.evaluate(COUNT_MESSAGES) == 2


def test_a_reload_keeps_what_had_arrived_and_the_draft(chat, mock):
    mock.stream().delta(content="So far")
    chat.send("Hi")
    chat.prompt.fill("Next")
    expect(chat.answer).to_have_text("So far")
    chat.page.reload()
    expect(chat.answer).to_have_text("So far")
    expect(chat.reply).to_contain_text(re.compile("was not finished|connection was lost"))
    expect(chat.prompt).to_have_value("Next")


def test_a_reply_goes_on_in_a_chat_that_is_not_open(chat, mock):
    stream = mock.stream().delta(content="One")
    chat.send("Slow")
    expect(chat.answer).to_have_text("One")
    chat.new_chat()
    mock.say("Other")
    chat.ask("Quick")
    stream.delta(content=" two")
    chat.chats.last.click()
    expect(chat.answer).to_have_text("One two")

    chat.delete("Slow")
    assert stream.abandoned.wait(PATIENCE)
    chat.reload()
    expect(chat.chats).to_have_text(["Quick"])


def test_two_tabs_keep_in_step(chat, mock, visit):
    other = visit(mock.url)
    stream = mock.stream().delta(content="One")
    chat.send("Hi")
    other.chats.click()
    expect(other.answer).to_have_text("One")
    expect(other.reply).to_contain_text("was not finished")
    stream.finish()
    expect(other.reply).to_contain_text("tokens/s")
    mock.say("Two")
    other.ask("Again")
    expect(chat.replies.locator("> .markdown")).to_have_text(["One", "Two"])
    other.delete("Hi")
    expect(chat.replies).to_have_count(0)


def test_full_storage_is_reported_and_loses_nothing(visit, mock, context):
    devtools = context.new_cdp_session(blank := context.new_page())
    devtools.send("Storage.overrideQuotaForOrigin", {"origin": mock.url, "quotaSize": 1})
    chat = visit(mock.url)
    text = random.Random(1).randbytes(10_000).hex(" ")
    mock.say(text)
    chat.ask("Big")
    expect(chat.notice).to_contain_text("storage is full")
    expect(chat.page.locator("#chats")).to_contain_text("not saved")

    chat.new_chat()
    chat.chats.click()
    expect(chat.answer).to_have_text(text)
    with chat.page.expect_download() as download:
        chat.button("Download").click()
    assert json.loads(download.value.path().read_text())["chats"][0]["messages"][1]["text"] == text

    warnings = []
    chat.page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.dismiss()))
    with chat.page.expect_event("dialog"):
        chat.page.evaluate("setTimeout(() => location.reload())")
    assert warnings == ["beforeunload"]

    devtools.send("Storage.overrideQuotaForOrigin", {"origin": mock.url})
    blank.close()
    chat.button("Save again").click()
    expect(chat.notice).to_have_count(0)
    chat.reload()
    expect(chat.answer).to_have_text(text)


def test_chats_from_a_newer_version_are_left_alone(visit, mock):
    chat = visit(mock.url, script='indexedDB.open("lathe", 99)')
    expect(chat.notice).to_contain_text("newer version")
    mock.say("Still here")
    chat.ask("Hi")
    expect(chat.answer).to_have_text("Still here")
    expect(chat.notice).to_contain_text("Not saved")
