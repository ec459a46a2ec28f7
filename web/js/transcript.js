// The messages on screen. It follows a growing reply unless the reader has scrolled up.

import { byId } from "./dom.js";
import { QuestionView } from "./question_view.js";
import { ReplyView } from "./reply_view.js";

const NEAR_END_PIXELS = 24;
// The pause after a drawing is this many times its cost, so a huge reply leaves time for the user.
const REST_FACTOR = 4;
const LEAST_REST_MS = 40;

export class Transcript {
  #scroller = byId("scroller");
  #actions;
  #views = [];
  #following = true;
  #lastTop = 0;
  #timer = null;
  #restUntil = 0;
  #chat;
  #generation;

  constructor(actions) {
    this.#actions = actions;
    this.#scroller.addEventListener("scroll", () => this.#noteScroll());
  }

  follow() {
    this.#following = true;
    this.#lastTop = 0;
  }

  show(chat, generation) {
    this.#chat = chat;
    this.#generation = generation;
    this.#draw();
  }

  // For progress within the reply that is shown.
  drawSoon() {
    this.#timer ??= setTimeout(() => this.#draw(), this.#restUntil - performance.now());
  }

  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS) this.#following = true;
    else if (scrollTop < this.#lastTop) this.#following = false;
    this.#lastTop = scrollTop;
  }

  #matchViews(messages) {
    const differing = this.#views.findIndex((view, index) => view.message !== messages[index]);
    if (differing >= 0) for (const view of this.#views.splice(differing)) view.element.remove();
    for (const message of messages.slice(this.#views.length)) {
      const View = message.role === "user" ? QuestionView : ReplyView;
      const view = new View(message, this.#actions);
      this.#views.push(view);
      byId("messages").append(view.element);
    }
  }

  #draw() {
    clearTimeout(this.#timer);
    this.#timer = null;
    const started = performance.now();
    this.#noteScroll(); // its event may not have come yet
    this.#matchViews(this.#chat.messages);
    for (const view of this.#views) {
      const isLast = view === this.#views.at(-1);
      view.update(isLast, isLast ? this.#generation : undefined);
    }
    const height = this.#scroller.scrollHeight; // lays the page out, which is part of the cost
    if (this.#following) this.#scroller.scrollTop = height;
    this.#lastTop = this.#scroller.scrollTop;
    const now = performance.now();
    this.#restUntil = now + Math.max(LEAST_REST_MS, REST_FACTOR * (now - started));
  }
}
