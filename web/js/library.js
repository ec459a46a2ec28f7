// The saved chats. One that the browser will not store stays in memory, and the user is told.

import { deleteChat, readChat, readSummaries, summaryOf, writeChat } from "./database.js";
import { element } from "./dom.js";
import { clearNotice, showNotice } from "./notices.js";

function reason(error) {
  if (error.name === "QuotaExceededError")
    return "the browser's storage is full, so delete other chats";
  if (error.name === "VersionError") return "the stored chats are from a newer version of lathe";
  return error.message.replace(/\.$/, "");
}

export class Library {
  #unsaved = new Map();
  #deleted = new Set();
  #otherTabs = new BroadcastChannel("lathe.v1.chats");
  #onChange;

  constructor({ onChange, onChangeElsewhere }) {
    this.#onChange = onChange;
    this.#otherTabs.onmessage = ({ data: { id, deleted } }) => {
      if (deleted) this.#forget(id);
      onChangeElsewhere(id, deleted);
      onChange();
    };
  }

  get hasUnsaved() {
    return this.#unsaved.size > 0;
  }

  // Newest first.
  async list() {
    const saved = await readSummaries().catch((error) => {
      if (!this.hasUnsaved) showNotice("storage", `Saved chats cannot be read: ${reason(error)}.`);
      return [];
    });
    const unsaved = [...this.#unsaved.values()].map((chat) => ({
      ...summaryOf(chat),
      unsaved: true,
    }));
    const all = [...unsaved, ...saved.filter(({ id }) => !this.#unsaved.has(id))];
    return all.sort((a, b) => b.updated - a.updated);
  }

  // Null if there is no such chat, or it cannot be read.
  async open(id) {
    try {
      return this.#unsaved.get(id) ?? (await readChat(id));
    } catch (error) {
      showNotice("open", `That chat cannot be read: ${reason(error)}.`);
      return null;
    }
  }

  async save(chat, changedMessages) {
    if (this.#deleted.has(chat.id)) return;
    const isBehind = this.#unsaved.has(chat.id);
    try {
      await writeChat(chat, isBehind ? chat.messages : changedMessages);
      if (isBehind) this.#settle(chat.id);
      this.#otherTabs.postMessage({ id: chat.id, deleted: false });
    } catch (error) {
      if (!this.#deleted.has(chat.id)) this.#hold(chat, error);
    }
    this.#onChange();
  }

  async delete(id) {
    const wasStored = !this.#unsaved.has(id);
    this.#forget(id);
    try {
      await deleteChat(id);
      this.#otherTabs.postMessage({ id, deleted: true });
      this.#saveAgain();
    } catch (error) {
      this.#deleted.delete(id);
      if (wasStored) showNotice("delete", `The chat was not deleted: ${reason(error)}.`);
    }
    this.#onChange();
  }

  #forget(id) {
    this.#deleted.add(id);
    this.#settle(id);
  }

  #settle(id) {
    if (this.#unsaved.delete(id) && !this.hasUnsaved) clearNotice("storage");
  }

  #hold(chat, error) {
    this.#unsaved.set(chat.id, chat);
    showNotice(
      "storage",
      `Not saved: ${reason(error)}. Closing this page would lose the latest messages.`,
      {
        "Save again": () => this.#saveAgain(),
        Download: () => this.#download(),
      },
    );
  }

  #saveAgain() {
    for (const chat of this.#unsaved.values()) this.save(chat, []);
  }

  #download() {
    const chats = [...this.#unsaved.values()].map(({ title, messages }) => ({ title, messages }));
    const file = new Blob([JSON.stringify({ version: 2, chats }, null, 2)], {
      type: "application/json",
    });
    const url = URL.createObjectURL(file);
    element("a", { href: url, download: "lathe-chats.json" }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }
}
