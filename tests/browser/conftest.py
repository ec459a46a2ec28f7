"""Fixtures for the tests that drive the chat page in headless Chromium."""

import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from chat_page import ChatPage
from mock_server import PATIENCE, MockServer
from playwright.sync_api import expect, sync_playwright

sys.path.append(str(Path(__file__).resolve().parents[1]))
from e2e.conftest import lathe, oracles, serving  # noqa: F401

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not path:
        pytest.fail("chromium is missing; run `scripts/install-packages full` or set CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def mock():
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def context(browser):
    """Shared, because a new one is slow. Each server has its own port, and so its own storage."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE * 1000)
    return context


@pytest.fixture
def visit(context):
    """Opens a tab. An uncaught error, a breach of the policy or a request elsewhere fails the test."""
    faults = []
    pages = []

    def open_tab(url, width=1280, script=None):
        def check_request(request):
            if not request.url.startswith((url, "data:", "blob:")):
                faults.append(request.url)

        def check_log(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                faults.append(message.text)

        page = context.new_page()
        pages.append((page, url))
        page.set_viewport_size({"width": width, "height": 720})
        page.on("pageerror", faults.append)
        page.on("console", check_log)
        page.on("request", check_request)
        if script:
            page.add_init_script(script)
        page.goto(url)
        return ChatPage(page)

    yield open_tab
    for page, url in pages:  # the port may be handed out again
        storage = {"origin": url, "storageTypes": "indexeddb,local_storage"}
        context.new_cdp_session(page).send("Storage.clearDataForOrigin", storage)
        page.close()
    assert not faults


@pytest.fixture
def chat(visit, mock):
    chat = visit(mock.url)
    expect(chat.page.get_by_role("heading", level=1)).to_have_text("tiny")
    return chat
