// How the user's message looks, and the form in which it is edited.

import { isComposing, isSendKey } from "./composer.js";
import { element, textButton } from "./dom.js";
import { speaker } from "./reply_view.js";

// The text is laid out only when it is asked for, since it may be long.
function foldedFile({ name, text }) {
  const content = element("pre", { tabindex: 0 });
  const fold = element("details", { class: "file" }, element("summary", {}, name), content);
  fold.addEventListener("toggle", () => content.replaceChildren(fold.open ? text : ""));
  return fold;
}

export class QuestionView {
  #bubble;
  #edit = textButton("Edit", () => this.#startEditing(), "edit");
  #footer = element("footer", {}, this.#edit);
  #sendEdited;

  constructor(message, { sendEdited }) {
    const images = message.images.map(({ name, uri }) => element("img", { src: uri, alt: name }));
    this.message = message;
    this.#sendEdited = sendEdited;
    this.#bubble = element("p", { class: "bubble", dir: "auto" }, message.text);
    this.element = element(
      "article",
      { class: "message user" },
      speaker("You"),
      element("div", { class: "images" }, ...images),
      ...message.files.map(foldedFile),
      this.#bubble,
      this.#footer,
    );
  }

  update() {}

  #startEditing() {
    const { text, images, files } = this.message;
    const box = element("textarea", { "aria-label": "Edited text", dir: "auto" }, text);
    const hint = element("p", { class: "hint" }, "The chat goes on in a copy, and this one stays.");
    const cancel = element("button", { type: "button", class: "button" }, "Cancel");
    const send = element("button", { class: "button primary" }, "Send the edit");
    const form = element("form", { class: "editor" }, box, hint, cancel, send);
    box.rows = Math.min(Math.max(text.split("\n").length, text.length / 60, 2), 12);
    box.required = images.length + files.length === 0;

    cancel.addEventListener("click", () => {
      form.replaceWith(this.#bubble, this.#footer);
      this.#edit.focus();
    });
    box.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !isComposing(event)) cancel.click();
      if (!isSendKey(event)) return;
      event.preventDefault();
      form.requestSubmit();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (box.value.trim() || !box.required) this.#sendEdited(this.message, box.value.trimEnd());
    });
    this.#footer.remove();
    this.#bubble.replaceWith(form);
    box.focus();
  }
}
