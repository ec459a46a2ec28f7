// Problems that belong to no one message, and news for screen readers.

import { byId, element, setText, textButton } from "./dom.js";

const shown = new Map();

// A topic has one notice at a time. `actions` maps the labels of its buttons to functions.
export function showNotice(topic, text, actions = { Dismiss: () => clearNotice(topic) }) {
  if (shown.get(topic)?.firstChild.textContent === text) return;
  clearNotice(topic);
  const buttons = Object.entries(actions).map(([label, action]) => textButton(label, action));
  const notice = element(
    "div",
    { class: "notice" },
    element("p", { role: "alert" }, text),
    ...buttons,
  );
  shown.set(topic, notice);
  byId("notices").append(notice);
}

export function clearNotice(topic) {
  shown.get(topic)?.remove();
  shown.delete(topic);
}

export function announce(text) {
  setText(byId("announcer"), text);
}
