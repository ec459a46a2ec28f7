// Shows Markdown that may grow. Only what changed is touched, so a selection, the focus and a code
// block's scroll position all survive the next token.

import { copy } from "../clipboard.js";
import { element } from "../dom.js";
import { parseMarkdown } from "./blocks.js";

const isText = (node) => typeof node === "string";

function isSameKind(before, after) {
  if (isText(before) || isText(after)) return isText(before) && isText(after);
  const names = Object.keys({ ...before.attributes, ...after.attributes });
  return (
    before.tag === after.tag &&
    names.every((name) => before.attributes[name] === after.attributes[name])
  );
}

function create(node) {
  if (isText(node)) return document.createTextNode(node);
  const made = element(node.tag, node.attributes);
  for (const child of node.children) made.append(create(child));
  return made;
}

// Brings the children of `parent`, which show the nodes `before`, to show those `after`.
function patch(parent, before, after) {
  let shown = parent.firstChild;
  after.forEach((node, index) => {
    const old = before[index];
    const next = shown?.nextSibling;
    if (!shown) parent.append(create(node));
    else if (old === undefined || !isSameKind(old, node)) shown.replaceWith(create(node));
    else if (!isText(node)) patch(shown, old.children, node.children);
    else if (!node.startsWith(old)) shown.data = node;
    else if (node.length > old.length) shown.appendData(node.slice(old.length));
    shown = next;
  });
  while (shown) {
    const next = shown.nextSibling;
    shown.remove();
    shown = next;
  }
}

export class MarkdownView {
  element = element("div", { class: "markdown" });
  #text = "";
  #nodes = [];

  constructor() {
    this.element.addEventListener("click", ({ target }) => {
      if (target.matches(".code button"))
        copy(target.closest(".code").querySelector("code").textContent, target);
    });
  }

  show(text) {
    if (text === this.#text) return;
    const nodes = parseMarkdown(text);
    patch(this.element, this.#nodes, nodes);
    this.#text = text;
    this.#nodes = nodes;
  }
}
