// Splits Markdown into blocks. A quote or a list item takes its lines, and parses them afresh.

import { parseInline } from "./inline.js";
import {
  dedent,
  fenceOf,
  headingOf,
  indentOf,
  isBlank,
  isRule,
  itemOf,
  quoteOf,
  startsBlock,
  underlineLevel,
} from "./lines.js";
import { parseTable, startsTable } from "./tables.js";
import { TooManyElements, TreeBuilder } from "./tree.js";

const MAX_DEPTH = 12;
const HEADING_OFFSET = 2; // the page has h1, and each message an h2

class BlockParser {
  #lines;
  #tree;
  #depth;
  position = 0;

  constructor(lines, tree, depth) {
    this.#lines = lines;
    this.#tree = tree;
    this.#depth = depth;
  }

  get #line() {
    return this.#lines[this.position];
  }

  // Null at the end.
  nextBlock() {
    this.#takeWhile(isBlank);
    if (this.#line === undefined) return null;
    return (
      this.#code() ?? this.#oneLiner() ?? this.#container() ?? this.#table() ?? this.#paragraph()
    );
  }

  #takeWhile(belongs) {
    const start = this.position;
    while (this.#line !== undefined && belongs(this.#line)) this.position++;
    return this.#lines.slice(start, this.position);
  }

  #nested(lines) {
    const parser = new BlockParser(lines, this.#tree, this.#depth + 1);
    const blocks = [];
    for (let block = parser.nextBlock(); block; block = parser.nextBlock()) blocks.push(block);
    return blocks;
  }

  #atTable() {
    return startsTable(this.#line, this.#lines[this.position + 1]);
  }

  #continuesText(line) {
    return !isBlank(line) && !startsBlock(line) && !this.#atTable();
  }

  #textBlock(tag, text) {
    return this.#tree.node(tag, { dir: "auto" }, parseInline(text, this.#tree));
  }

  #heading(level, text) {
    return this.#textBlock(`h${Math.min(6, level + HEADING_OFFSET)}`, text);
  }

  #code() {
    const fence = fenceOf(this.#line);
    if (!fence) return null;
    const closes = (other) =>
      other?.marks.startsWith(fence.marks) && !other.info && other.indent < fence.indent + 4;
    this.position++;
    const lines = this.#takeWhile((line) => !closes(fenceOf(line)));
    this.position++;

    const tree = this.#tree;
    const language = tree.node("span", {}, [fence.info]);
    const copy = tree.node(
      "button",
      { type: "button", class: "text-button", title: "Copy the code" },
      ["Copy"],
    );
    const code = tree.node("code", {}, [
      lines.map((line) => dedent(line, fence.indent)).join("\n"),
    ]);
    const parts = [
      tree.node("div", {}, [language, copy]),
      tree.node("pre", { tabindex: 0 }, [code]),
    ];
    return tree.node("div", { class: "code" }, parts);
  }

  #oneLiner() {
    const heading = headingOf(this.#line);
    if (!heading && !isRule(this.#line)) return null;
    this.position++;
    return heading ? this.#heading(heading.level, heading.text) : this.#tree.node("hr", {}, []);
  }

  #container() {
    if (this.#depth === MAX_DEPTH) return null;
    if (quoteOf(this.#line)) {
      const lines = this.#takeWhile(quoteOf).map((line) => quoteOf(line).text);
      return this.#tree.node("blockquote", {}, this.#nested(lines));
    }
    const first = itemOf(this.#line);
    return first?.text || this.#bareMarkOpensList(first) ? this.#list(first) : null;
  }

  // Alone on its line, "42." is more likely an answer than an empty item.
  #bareMarkOpensList(item) {
    return item && indentOf(this.#lines[this.position + 1] ?? "") > item.indent;
  }

  #list(first) {
    const isOrdered = first.number !== null;
    const items = [];
    for (
      let item = first;
      item && (item.number !== null) === isOrdered;
      item = itemOf(this.#line ?? "")
    ) {
      items.push(this.#tree.node("li", {}, this.#nested(this.#itemLines(item))));
    }
    return isOrdered
      ? this.#tree.node("ol", { start: first.number }, items)
      : this.#tree.node("ul", {}, items);
  }

  // Two spaces are enough to nest, even under "10.", because that is how models write.
  #itemLines(item) {
    const belongs = (line) => {
      if (isBlank(line) || indentOf(line) >= item.indent + 2) return true;
      const previous = this.#lines[this.position - 1];
      return !isBlank(previous) && !fenceOf(previous) && !itemOf(line) && this.#continuesText(line);
    };
    this.position++;
    return [
      item.text,
      ...this.#takeWhile(belongs).map((line) => dedent(line, item.indent + item.width)),
    ];
  }

  #table() {
    if (!this.#atTable()) return null;
    const head = this.#lines.slice(this.position, this.position + 2);
    this.position += 2;
    const rows = this.#takeWhile((line) => line.includes("|") && !startsBlock(line));
    return parseTable(head.concat(rows), this.#tree);
  }

  // Line breaks and deep indents are kept: models use them for verse and for unfenced code.
  #paragraph() {
    const first = this.#lines[this.position++];
    const lines = [first].concat(
      this.#takeWhile((line) => !underlineLevel(line) && this.#continuesText(line)),
    );
    const text = lines
      .map((line) => (indentOf(line) < 4 ? line.trim() : line.trimEnd()))
      .join("\n");
    const level = underlineLevel(this.#line ?? "");
    if (!level) return this.#textBlock("p", text);
    this.position++;
    return this.#heading(level, text);
  }
}

// Returns nodes. Past the limit on elements, the rest is one paragraph of plain text.
export function parseMarkdown(text) {
  const lines = text.split(/\r\n?|\n/);
  const parser = new BlockParser(lines, new TreeBuilder(), 0);
  const blocks = [];
  let parsed = 0;
  try {
    for (let block = parser.nextBlock(); block; block = parser.nextBlock()) {
      blocks.push(block);
      parsed = parser.position;
    }
  } catch (error) {
    if (!(error instanceof TooManyElements)) throw error;
    blocks.push(new TreeBuilder().node("p", {}, [lines.slice(parsed).join("\n").trim()]));
  }
  return blocks;
}
