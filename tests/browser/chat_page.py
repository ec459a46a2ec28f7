"""The page as a user works it."""

from playwright.sync_api import expect


class ChatPage:
    def __init__(self, page):
        self.page = page
        self.prompt = page.get_by_role("textbox", name="Message")
        self.questions = page.locator(".message.user")
        self.replies = page.locator(".message.reply")
        self.reply = self.replies.last
        self.answer = self.reply.locator("> .markdown")
        self.chats = page.locator("#chats a")
        self.notice = page.get_by_role("alert")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text):
        count = self.replies.count()
        self.prompt.fill(text)
        self.prompt.press("Enter")
        expect(self.replies).to_have_count(count + 1)

    def wait(self):
        expect(self.reply).to_have_attribute("aria-busy", "false")

    def ask(self, text):
        self.send(text)
        self.wait()

    def retry(self):
        with self.page.expect_response("**/v1/chat/completions"):
            self.button("Retry").click()
        self.wait()

    def new_chat(self):
        self.page.get_by_role("link", name="New chat").click()
        expect(self.replies).to_have_count(0)

    def delete(self, title):
        self.button(f"Delete {title}").click()
        self.button("Delete").click()

    def configure(self, fields):
        self.button("Settings").click()
        for label, value in fields.items():
            self.page.get_by_label(label).fill(value)
        self.button("Save").click()

    def give_key(self, key):
        self.page.get_by_label("API key").fill(key)
        self.button("Connect").click()

    def saved_messages(self):
        """Those of the open chat, once the writes that the page has begun are over."""
        return self.page.evaluate("""async () => {
          const { readChat } = await import("./js/database.js");
          return (await readChat(location.hash.slice(1)))?.messages;
        }""")

    def reload(self):
        self.saved_messages()
        self.page.reload()
