// Yields the data of each server-sent event in a response's body.
export async function* readEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let data = [];
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const lines = piece.value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      for (const line of lines) {
        if (line.startsWith("data:")) {
          data.push(line.slice("data:".length).trim());
        } else if (!line.trim() && data.length) {
          yield data.join("\n");
          data = [];
        }
      }
    }
  } finally {
    reader.cancel().catch(() => {}); // it fails if the connection already has
  }
}
