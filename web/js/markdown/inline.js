// Emphasis, code and links within a block, in one pass and in linear time.

import { linkAttributes, readDestination, trimAddress } from "./links.js";

const MAX_OPEN_MARKS = 16;
const TOKEN =
  /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|<(?:https?|mailto):[^\s<>]{1,2048}>|\bhttps?:\/\/[^\s<>"`[\]，。）]{1,2048}/g;
const TEX_DELIMITER = /\\[()[\]]/;
const SPACE = /\s/;
const PUNCTUATION = /[\p{P}\p{S}]/u;
// These scripts put no space beside a mark.
const BOUNDARY = /[\s\p{P}\p{S}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;

// Where the runs of backticks start, by their length, the last first.
function findBackticks(text) {
  const runs = new Map();
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    if (!runs.has(run.length)) runs.set(run.length, []);
    runs.get(run.length).push(index);
  }
  for (const starts of runs.values()) starts.reverse();
  return runs;
}

// Whether a run of marks can open or close emphasis, from the characters on either side.
function roles(mark, before, after) {
  const touches = (inner, outer) =>
    !SPACE.test(inner) && (!PUNCTUATION.test(inner) || BOUNDARY.test(outer));
  const needsBoundary = mark === "_"; // as in snake_case
  return {
    opens: touches(after, before) && (!needsBoundary || BOUNDARY.test(before)),
    closes: touches(before, after) && (!needsBoundary || BOUNDARY.test(after)),
  };
}

// In *a**b**c*, the first ** must open and not close.
function canPair(opener, closer) {
  const isAmbiguous = opener.closes || closer.opens;
  return opener.mark === closer.mark && !(isAmbiguous && opener.length + closer.length === 3);
}

class InlineParser {
  #text;
  #tree;
  #backticks;
  #position = 0;
  #nodes = [];
  #open = []; // marks that await their partners; each is text in #nodes[index] until then

  constructor(text, tree) {
    this.#text = text;
    this.#tree = tree;
  }

  parse() {
    for (;;) {
      TOKEN.lastIndex = this.#position;
      const match = TOKEN.exec(this.#text);
      this.#nodes.push(this.#text.slice(this.#position, match?.index));
      if (!match) return this.#nodes;
      this.#position = TOKEN.lastIndex;
      this.#read(match[0]);
    }
  }

  #read(token) {
    if (token[0] === "\\") this.#nodes.push(TEX_DELIMITER.test(token) ? token : token[1]);
    else if (token[0] === "`") this.#readCode(token);
    else if ("*_~".includes(token[0])) this.#readEmphasis(token);
    else if (token.endsWith("[")) this.#pushOpener({ mark: "[" }, token);
    else if (token === "]") this.#readLinkEnd();
    else this.#readAddress(token);
  }

  #pushOpener(opener, text) {
    if (this.#open.length === MAX_OPEN_MARKS) this.#open.shift();
    this.#open.push({ ...opener, index: this.#nodes.push(text) - 1 });
  }

  #readCode(run) {
    this.#backticks ??= findBackticks(this.#text);
    const starts = this.#backticks.get(run.length) ?? [];
    while (starts.at(-1) < this.#position) starts.pop();
    if (!starts.length) {
      this.#nodes.push(run);
      return;
    }
    const code = this.#text.slice(this.#position, starts.at(-1));
    const isPadded = code.startsWith(" ") && code.endsWith(" ") && code.trim();
    this.#nodes.push(this.#tree.node("code", {}, [isPadded ? code.slice(1, -1) : code]));
    this.#position = starts.at(-1) + run.length;
  }

  #readEmphasis(text) {
    const [mark] = text;
    if (mark === "~" ? text.length !== 2 : text.length > 3) {
      this.#nodes.push(text);
      return;
    }
    const before = this.#text[this.#position - text.length - 1] ?? " ";
    const run = {
      mark,
      length: text.length,
      ...roles(mark, before, this.#text[this.#position] ?? " "),
    };
    const rest = mark.repeat(run.closes ? this.#close(run) : run.length);
    if (rest && run.opens) this.#pushOpener(run, rest);
    else this.#nodes.push(rest);
  }

  // Returns how many of the run's marks found no partner.
  #close(run) {
    let left = run.length;
    while (left > 0) {
      const depth = this.#open.findLastIndex((opener) => canPair(opener, run));
      if (depth < 0) break;
      const { index } = this.#open[depth];
      const used = Math.min(2, left, this.#nodes[index].length);
      const tag = run.mark === "~" ? "del" : ["em", "strong"][used - 1];
      this.#nodes.push(this.#tree.node(tag, {}, this.#nodes.splice(index + 1)));
      this.#nodes[index] = this.#nodes[index].slice(used);
      this.#open.length = this.#nodes[index] ? depth + 1 : depth;
      left -= used;
    }
    return left;
  }

  // An image becomes a link to it, so nothing is fetched. An unsafe link stays as it was written.
  #readLinkEnd() {
    const depth = this.#open.findLastIndex(({ mark }) => mark === "[");
    const destination = depth >= 0 && readDestination(this.#text, this.#position);
    const attributes = destination && linkAttributes(destination.address);
    if (!attributes) {
      if (depth >= 0) this.#open.splice(depth, 1);
      this.#nodes.push("]");
      return;
    }
    const label = this.#nodes.splice(this.#open[depth].index).slice(1);
    this.#nodes.push(
      this.#tree.node("a", attributes, label.some(Boolean) ? label : [destination.address]),
    );
    this.#open = this.#open.slice(0, depth).filter(({ mark }) => mark !== "["); // links do not nest
    this.#position = destination.end;
  }

  #readAddress(token) {
    const isBracketed = token[0] === "<";
    const address = isBracketed ? token.slice(1, -1) : trimAddress(token);
    if (!isBracketed) this.#position -= token.length - address.length;
    const attributes = !this.#open.some(({ mark }) => mark === "[") && linkAttributes(address);
    if (attributes) this.#nodes.push(this.#tree.node("a", attributes, [address]));
    else this.#nodes.push(isBracketed ? token : address);
  }
}

export const parseInline = (text, tree) => new InlineParser(text, tree).parse();
