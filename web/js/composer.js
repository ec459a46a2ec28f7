// The box that a message is written in, with its Send and Stop buttons.

import {
  attachments,
  attachmentsRead,
  hasAttachments,
  setAttachments,
  startAttachments,
} from "./attachments.js";
import { byId } from "./dom.js";
import { inTab } from "./remembered.js";

const prompt = byId("prompt");
const draft = inTab("draft", "");
let draftIsStored = true;

// A touch keyboard has no Shift+Enter, and covers half of the page when the box has the focus.
const isTouch = () => matchMedia("(pointer: coarse)").matches;

// Safari ends a composition before its Enter arrives, and marks that Enter only by this code.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

export const isSendKey = (event) =>
  event.key === "Enter" && !event.shiftKey && !isComposing(event) && !isTouch();

function onEdit() {
  draftIsStored = draft.set(prompt.value);
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight}px`;
}

function fill(text, images = [], files = []) {
  prompt.value = text;
  setAttachments({ images, files });
  onEdit();
}

export function focusComposer() {
  if (!isTouch()) prompt.focus();
}

// Puts a message back, ahead of anything that was written since.
export function restoreDraft({ text, images, files }) {
  fill(
    [text, prompt.value].filter(Boolean).join("\n\n"),
    [...images, ...attachments().images],
    [...files, ...attachments().files],
  );
  prompt.focus();
}

export const draftWouldBeLost = () => hasAttachments() || (!draftIsStored && prompt.value !== "");

export function showBusy(busy) {
  const [shown, hidden] = busy ? [byId("stop"), byId("send")] : [byId("send"), byId("stop")];
  if (document.activeElement === hidden) focusComposer();
  shown.hidden = false;
  hidden.hidden = true;
}

// `send` returns whether it took the message.
export function startComposer({ send, stop }) {
  startAttachments();
  fill(prompt.value || draft.get());
  prompt.addEventListener("input", onEdit);
  prompt.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !isComposing(event)) stop();
    if (!isSendKey(event)) return;
    event.preventDefault();
    prompt.form.requestSubmit();
  });
  prompt.form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await attachmentsRead();
    const text = prompt.value.trim() ? prompt.value.trimEnd() : "";
    if ((text || hasAttachments()) && send({ text, ...attachments() })) fill("");
  });
  byId("stop").addEventListener("click", stop);
}
