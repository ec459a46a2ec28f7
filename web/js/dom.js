// Helpers for building the page. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Leaves equal text alone, which keeps a selection and spares screen readers a repeat.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// Joins short facts into a line that wraps only between them.
export const dotted = (facts) =>
  facts.map((fact) => fact.replaceAll(" ", "\u00a0")).join("\u00a0· ");

function icon(name) {
  const use = document.createElementNS(SVG, "use");
  use.setAttribute("href", `#icon-${name}`);
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

export function iconButton(iconName, label, onClick) {
  const attributes = { type: "button", class: "icon-button", "aria-label": label, title: label };
  const button = element("button", attributes, icon(iconName));
  button.addEventListener("click", onClick);
  return button;
}

export function textButton(label, onClick, iconName) {
  const button = element("button", { type: "button", class: "text-button" }, label);
  if (iconName) button.prepend(icon(iconName));
  button.addEventListener("click", onClick);
  return button;
}

// Shows a dialog, and resolves to whether it was accepted.
export function ask(dialog) {
  dialog.returnValue = "";
  dialog.querySelector("[data-cancel]").onclick = () => dialog.close();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
