// Tables with pipes, as on GitHub.

import { parseInline } from "./inline.js";

const DIVIDER_CELL = /^:?-+:?$/;

function cellsOf(line) {
  const cells = line.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function alignment(divider) {
  if (!divider?.endsWith(":")) return {};
  return { class: divider.startsWith(":") ? "center" : "right" };
}

export function startsTable(line, next) {
  if (!line.includes("|") || !next?.includes("|")) return false;
  const dividers = cellsOf(next);
  return (
    dividers.length > 0 &&
    dividers.every((cell) => DIVIDER_CELL.test(cell)) &&
    dividers.length === cellsOf(line).length
  );
}

// A row keeps cells beyond the header's, so that no text is lost.
export function parseTable([header, divider, ...rows], tree) {
  const dividers = cellsOf(divider);
  const row = (line, tag) => {
    const cells = cellsOf(line);
    while (cells.length < dividers.length) cells.push("");
    const cell = (text, column) =>
      tree.node(tag, alignment(dividers[column]), parseInline(text, tree));
    return tree.node("tr", {}, cells.map(cell));
  };
  const head = tree.node("thead", {}, [row(header, "th")]);
  const body = tree.node(
    "tbody",
    {},
    rows.map((line) => row(line, "td")),
  );
  return tree.node("div", { class: "table", tabindex: 0 }, [tree.node("table", {}, [head, body])]);
}
