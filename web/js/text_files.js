// Text files that go with a message, and their form in a request.

const MAX_MIB = 1;

// Unlike `file.text()`, this obeys the byte order mark of UTF-16.
function decode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file, "utf-8");
  });
}

export async function readTextFile(file) {
  if (file.size > MAX_MIB * 2 ** 20) throw new Error(`it is over ${MAX_MIB} MiB`);
  const text = await decode(file);
  if (text.includes("\0")) throw new Error("it is neither plain text nor an image");
  if (text.includes("\ufffd")) throw new Error("it is not plain text in UTF-8; save it as that");
  return { name: file.name, text: text.replace(/\r\n?/g, "\n") };
}

// The fence is longer than any in the file, so the file cannot end it.
export function fenced({ name, text }) {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `File: ${name}\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
}
