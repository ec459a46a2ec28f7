// Learns what the server is serving, and fits the page to it.

import { fetchModel } from "./api.js";
import { offerImages } from "./attachments.js";
import { byId, dotted, setText } from "./dom.js";
import { clearNotice, showNotice } from "./notices.js";
import { fitSettings } from "./settings.js";

const RECONNECT_MS = 2000;

function facts(model) {
  const known = [`${model.contextSize.toLocaleString("en")} tokens of context`];
  if (model.sees) known.push("sees images");
  if (model.depth) known.push("adjustable depth");
  return dotted(known);
}

export async function refreshModel(signal) {
  const model = await fetchModel(signal);
  clearNotice("server");
  setText(byId("model"), model.name);
  setText(byId("model-facts"), facts(model));
  offerImages(model.sees);
  fitSettings(model);
  return model;
}

// Keeps trying while the server is away or loading.
export async function connect() {
  try {
    await refreshModel();
  } catch (error) {
    const passing = error.status === 0 || error.status === 503;
    showNotice("server", error.message, passing ? {} : { "Try again": connect });
    if (passing) setTimeout(connect, RECONNECT_MS);
  }
}
