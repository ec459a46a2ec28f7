// One reply on its way: it fills a chat's last message, and saves it as it grows.

import { streamChat } from "./api.js";
import { hasOutput, requestMessages } from "./chat.js";
import { refreshModel } from "./model.js";
import { requestFields, systemPrompt } from "./settings.js";

const TICK_MS = 1000;

export class Generation {
  #abort = new AbortController();
  #started = performance.now();
  #library;
  #reply;
  #savedLength = 0;
  isWaitingForModel = true;

  constructor(chat, library) {
    this.chat = chat;
    this.#library = library;
    this.#reply = chat.messages.at(-1);
  }

  get seconds() {
    return Math.floor((performance.now() - this.#started) / 1000);
  }

  stop() {
    this.#abort.abort();
  }

  checkpoint() {
    const length = this.#reply.text.length + this.#reply.reasoning.length;
    if (length > this.#savedLength) this.#library.save(this.chat, [this.#reply]);
    this.#savedLength = length;
  }

  // Never throws: the reply's state says how it ended.
  async run(onProgress) {
    const reply = this.#reply;
    const ticker = setInterval(() => {
      this.checkpoint();
      onProgress();
    }, TICK_MS);
    try {
      reply.state = (await this.#stream(onProgress)) === "length" ? "cut" : "done";
    } catch (error) {
      if (this.#abort.signal.aborted) reply.state = "stopped";
      else Object.assign(reply, { state: "failed", error: error.message });
    } finally {
      clearInterval(ticker);
    }
  }

  async #stream(onProgress) {
    const reply = this.#reply;
    const { signal } = this.#abort;
    const model = await refreshModel(signal); // the server may have been restarted with another
    this.isWaitingForModel = false;
    if (model.isAmongOthers) reply.model = model.name;
    const messages = requestMessages(this.chat, systemPrompt());
    const request = { messages, ...requestFields(model) };
    let finishReason = null;
    for await (const chunk of streamChat(request, signal)) {
      const choice = chunk.choices?.[0];
      reply.text += choice?.delta?.content ?? "";
      reply.reasoning += choice?.delta?.reasoning_content ?? "";
      finishReason ??= choice?.finish_reason;
      if (chunk.timings) reply.timings = chunk.timings;
      if (hasOutput(reply)) onProgress();
    }
    return finishReason;
  }
}
