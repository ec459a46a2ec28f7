// What a single line of Markdown starts. Each test takes linear time, whatever the line.

const TAB_WIDTH = 4;

export const isBlank = (line) => line.trim() === "";

// Walks the leading space up to a column.
function walkIndent(line, limit) {
  let column = 0;
  let index = 0;
  for (; column < limit && (line[index] === " " || line[index] === "\t"); index++) {
    column += line[index] === " " ? 1 : TAB_WIDTH - (column % TAB_WIDTH);
  }
  return { column, index };
}

export const indentOf = (line) => walkIndent(line, Infinity).column;

export function dedent(line, columns) {
  const { column, index } = walkIndent(line, columns);
  return " ".repeat(Math.max(0, column - columns)) + line.slice(index);
}

export function fenceOf(line) {
  const text = line.trim();
  const marks = /^(?:`{3,}|~{3,})/.exec(text)?.[0];
  if (!marks) return null;
  const info = text.slice(marks.length).trim();
  return info.includes("`") ? null : { marks, info, indent: indentOf(line) };
}

export function headingOf(line) {
  const marks = /^ {0,3}(#{1,6})[ \t]/.exec(line);
  if (!marks) return null;
  return {
    level: marks[1].length,
    text: line
      .slice(marks[0].length)
      .trim()
      .replace(/ #{1,6}$/, ""),
  };
}

// The level of the heading that this line would underline, or 0.
export function underlineLevel(line) {
  const text = line.trim();
  if (/^={3,}$/.test(text)) return 1;
  return /^-{3,}$/.test(text) ? 2 : 0;
}

export const isRule = (line) =>
  /^[-*_ \t]+$/.test(line) && /^(?:-{3,}|\*{3,}|_{3,})$/.test(line.replace(/\s/g, ""));

export function quoteOf(line) {
  const marks = /^ {0,3}> ?/.exec(line);
  return marks && { text: line.slice(marks[0].length) };
}

export function itemOf(line) {
  const text = line.trimStart();
  const marks = /^(?:[-*+]|(\d{1,9})[.)])(?:[ \t]{1,4}|$)/.exec(text);
  if (!marks || isRule(line)) return null;
  const number = marks[1] === undefined ? null : Number(marks[1]);
  return {
    number,
    indent: indentOf(line),
    width: marks[0].length,
    text: text.slice(marks[0].length),
  };
}

export function startsBlock(line) {
  return Boolean(
    fenceOf(line) || headingOf(line) || isRule(line) || quoteOf(line) || itemOf(line)?.text,
  );
}
