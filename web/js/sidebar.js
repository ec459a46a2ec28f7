// The list of chats, which is a drawer on a narrow screen.

import { ask, byId, element, iconButton } from "./dom.js";

export class Sidebar {
  #onDelete;
  #drawn = "";

  constructor({ onChoose, onDelete }) {
    this.#onDelete = onDelete;
    const drawer = byId("sidebar");
    drawer.addEventListener("click", ({ target }) => {
      if (!target.closest("a")) return;
      drawer.togglePopover(false);
      onChoose();
    });
    addEventListener("resize", () => {
      if (getComputedStyle(drawer.querySelector(".narrow-only")).display === "none")
        drawer.togglePopover(false);
    });
  }

  show(summaries, currentId) {
    // Drawing takes the keyboard's focus away, and a growing reply is saved every second.
    const state = JSON.stringify([currentId, summaries.map(({ id, unsaved }) => [id, unsaved])]);
    if (state === this.#drawn) return;
    this.#drawn = state;
    byId("chats").replaceChildren(
      ...summaries.map((summary) => this.#row(summary, summary.id === currentId)),
    );
  }

  #row({ id, title, unsaved }, isCurrent) {
    const link = element("a", { href: `#${id}`, dir: "auto", title }, title);
    if (isCurrent) link.setAttribute("aria-current", "page");
    const remove = iconButton("delete", `Delete ${title}`, async () => {
      byId("delete-reason").textContent = `“${title}” will be gone for good.`;
      if (await ask(byId("delete-dialog"))) this.#onDelete(id);
    });
    return element(
      "li",
      {},
      link,
      unsaved ? element("span", { class: "unsaved" }, "not saved") : "",
      remove,
    );
  }
}
