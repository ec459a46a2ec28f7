// Calls to the server. Paths are relative, so that a proxy may put the page under a prefix.

import { apiKey, askForKey } from "./api_key.js";
import { readEvents } from "./event_stream.js";

const UNREACHABLE = "The server cannot be reached. Check that lathe is running.";
const CUT_OFF = "The connection was lost before the reply was finished.";

// Its message is written for the user. `status` is 0 where the server gave none.
export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

function describe(error) {
  if (error.type !== "exceed_context_size_error")
    return `The server says: ${error.message ?? error}`;
  return (
    `This chat has ${error.n_prompt_tokens.toLocaleString("en")} tokens, and the context holds ` +
    `${error.n_ctx.toLocaleString("en")}. Shorten the message, start a new chat, or restart the ` +
    "server with a larger -c."
  );
}

async function refusal(response) {
  const body = await response.json().catch(() => null);
  const message = body?.error
    ? describe(body.error)
    : `The server answered with status ${response.status}.`;
  return new ApiError(message, response.status);
}

async function call(path, { headers = {}, ...options }) {
  for (;;) {
    if (apiKey()) headers.authorization = `Bearer ${apiKey()}`;
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new ApiError(UNREACHABLE);
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    if (!(await askForKey())) throw new ApiError("The server needs an API key.", 401);
  }
}

const fetchJson = async (path, signal) => (await call(path, { signal, cache: "no-store" })).json();

// Those that can chat.
export async function fetchModels(signal) {
  const { data } = await fetchJson("v1/models", signal);
  return data
    .filter(({ kind }) => kind === "chat")
    .map(({ id, status }) => ({ name: id, isLoaded: status.value === "loaded" }));
}

// The server loads the model if it has to.
export async function fetchModel(name, signal) {
  const props = await fetchJson(`props?model=${encodeURIComponent(name)}`, signal);
  return {
    name,
    contextSize: props.default_generation_settings.n_ctx,
    sees: props.modalities.vision,
    thinks: /think/i.test(props.chat_template),
    defaults: {
      thinking: props.reasoning,
      temperature: props.default_generation_settings.params.temperature,
    },
    depth: props.depth,
  };
}

// Yields the chunks of a chat completion, and throws unless it reaches its end.
export async function* streamChat(request, signal) {
  const response = await call("v1/chat/completions", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ ...request, stream: true }),
    signal,
  });
  try {
    for await (const data of readEvents(response.body)) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(describe(chunk.error));
      yield chunk;
    }
  } catch (error) {
    if (error instanceof ApiError) throw error;
    if (error instanceof SyntaxError)
      throw new ApiError("The server sent an event that is not JSON.");
  }
  throw new ApiError(CUT_OFF);
}
