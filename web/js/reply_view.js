// How a reply looks. Like `QuestionView`, it has `message`, `element` and `update`.

import { hasOutput } from "./chat.js";
import { copy } from "./clipboard.js";
import { dotted, element, setText, textButton } from "./dom.js";
import { MarkdownView } from "./markdown/view.js";

const ENDINGS = {
  unfinished: "This reply was not finished.",
  stopped: "Stopped.",
  cut: "Cut short by the token limit or a full context.",
};

export const speaker = (name) => element("h2", { class: "unseen" }, name);

function speed({ timings, model }) {
  if (!timings) return "";
  const rate = (perSecond) => `${perSecond.toFixed(perSecond < 100 ? 1 : 0)} tokens/s`;
  const count = timings.predicted_n;
  const figures = [`${count.toLocaleString("en")} ${count === 1 ? "token" : "tokens"}`];
  if (timings.predicted_per_second) figures.unshift(rate(timings.predicted_per_second));
  if (timings.prompt_per_second) figures.push(`prompt ${rate(timings.prompt_per_second)}`);
  if (timings.mean_loops) figures.push(`depth ${Number(timings.mean_loops.toFixed(1))}`);
  return dotted(model ? [model, ...figures] : figures);
}

function progress(reply, { seconds, isWaitingForModel }) {
  if (reply.text) return "Writing…";
  if (isWaitingForModel && seconds >= 1) return `Loading the model… ${seconds} s`;
  return (
    (reply.reasoning ? "Thinking…" : "Reading the prompt…") + (seconds >= 2 ? ` ${seconds} s` : "")
  );
}

// Empty for a reply that simply ended.
export function ending(reply) {
  return (
    ENDINGS[reply.state] ??
    (reply.state === "done" && !reply.text.trim() ? "The model gave no answer." : "")
  );
}

export class ReplyView {
  #answer = new MarkdownView();
  #reasoning = new MarkdownView();
  #fold = element(
    "details",
    { class: "reasoning" },
    element("summary", {}, "Reasoning"),
    this.#reasoning.element,
  );
  #progress = element("p", { class: "progress" });
  #ending = element("p", { class: "ending" });
  #failure = element("p", { class: "failure" });
  #speed = element("span", { class: "speed" });
  #copy = textButton("Copy", () => copy(this.message.text, this.#copy), "copy");
  #retry;
  #edit;
  #footer;

  constructor(message, { retry, takeBack }) {
    this.message = message;
    this.#retry = textButton("Retry", retry, "retry");
    this.#edit = textButton("Edit message", takeBack, "edit");
    this.#footer = element("footer", {}, this.#copy, this.#retry, this.#edit, this.#speed);
    this.#fold.addEventListener("toggle", () => this.#drawReasoning());
    const parts = [
      this.#fold,
      this.#answer.element,
      this.#progress,
      this.#ending,
      this.#failure,
      this.#footer,
    ];
    this.element = element("article", { class: "message reply" }, speaker("Model"), ...parts);
  }

  // `generation` is given while this reply is on its way.
  update(isLast, generation) {
    const reply = this.message;
    this.element.setAttribute("aria-busy", Boolean(generation));
    this.#fold.hidden = !reply.reasoning.trim();
    this.#drawReasoning();
    this.#answer.show(reply.text);
    setText(this.#progress, generation ? progress(reply, generation) : "");
    setText(this.#ending, generation ? "" : ending(reply));
    setText(this.#failure, reply.error ?? "");
    setText(this.#speed, speed(reply));
    this.#footer.hidden = Boolean(generation);
    this.#copy.hidden = !reply.text;
    this.#retry.hidden = !isLast;
    this.#edit.hidden = !isLast || hasOutput(reply);
  }

  #drawReasoning() {
    if (this.#fold.open) this.#reasoning.show(this.message.reasoning);
  }
}
