// How much of the model's context the open chat takes.

import { byId, setText } from "./dom.js";

let used = 0;
let size = 0;

function draw() {
  byId("context-field").hidden = !used || !size;
  if (byId("context-field").hidden) return;
  byId("context").value = used / size;
  setText(
    byId("context-text"),
    `${used.toLocaleString("en")} of ${size.toLocaleString("en")} tokens`,
  );
}

export function showContextInUse(tokens) {
  used = tokens;
  draw();
}

export function showContextSize(tokens) {
  size = tokens;
  draw();
}
