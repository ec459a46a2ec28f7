// The box that a message is written in, with its Send and Stop buttons.

import { attachedImages, attachmentsRead, setImages, startAttachments } from "./attachments.js";
import { byId } from "./dom.js";
import { inTab } from "./remembered.js";

const prompt = byId("prompt");
const draft = inTab("draft", "");
let draftIsStored = true;

// A touch keyboard has no Shift+Enter, and covers half of the page when the box has the focus.
const isTouch = () => matchMedia("(pointer: coarse)").matches;

function onEdit() {
  draftIsStored = draft.set(prompt.value);
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight}px`;
}

function fill(text, images) {
  prompt.value = text;
  setImages(images);
  onEdit();
}

export function focusComposer() {
  if (!isTouch()) prompt.focus();
}

// Puts a message back, ahead of anything that was written since.
export function restoreDraft({ text, images }) {
  fill([text, prompt.value].filter(Boolean).join("\n\n"), [...images, ...attachedImages()]);
  prompt.focus();
}

export const draftWouldBeLost = () =>
  attachedImages().length > 0 || (!draftIsStored && prompt.value !== "");

export function showBusy(busy) {
  const [shown, hidden] = busy ? [byId("stop"), byId("send")] : [byId("send"), byId("stop")];
  if (document.activeElement === hidden) focusComposer();
  shown.hidden = false;
  hidden.hidden = true;
}

// `send` returns whether it took the message.
export function startComposer({ send, stop }) {
  startAttachments();
  fill(prompt.value || draft.get(), []);
  prompt.addEventListener("input", onEdit);
  prompt.addEventListener("keydown", (event) => {
    // Safari ends a composition before its Enter arrives, and marks that Enter only by this code.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Escape") stop();
    if (event.key !== "Enter" || event.shiftKey || isTouch()) return;
    event.preventDefault();
    prompt.form.requestSubmit();
  });
  prompt.form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await attachmentsRead();
    const text = prompt.value.trim() ? prompt.value.trimEnd() : "";
    if ((text || attachedImages().length) && send(text, attachedImages())) fill("", []);
  });
  byId("stop").addEventListener("click", stop);
}
