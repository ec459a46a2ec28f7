// Learns what the server is serving, and fits the page to it.

import { ApiError, fetchModel, fetchModels } from "./api.js";
import { offerImages } from "./attachments.js";
import { showContextSize } from "./context_meter.js";
import { byId, dotted, setText } from "./dom.js";
import { clearNotice, showNotice } from "./notices.js";
import { inBrowser } from "./remembered.js";
import { fitSettings } from "./settings.js";

const RECONNECT_MS = 2000;

const picker = byId("models");
const picked = inBrowser("model", "");

function facts(model) {
  const known = [`${model.contextSize.toLocaleString("en")} tokens of context`];
  if (model.sees) known.push("sees images");
  if (model.depth) known.push("adjustable depth");
  return dotted(known);
}

// Returns the entry of the chosen model: the user's, or else one that is loaded.
async function refreshPicker(signal) {
  const models = await fetchModels(signal);
  if (!models.length)
    throw new ApiError("The server has no model that can chat. `lathe pull` fetches one.", 404);
  const named = (wanted) => models.find(({ name }) => name === wanted);
  const chosen =
    named(picker.value) ??
    named(picked.get()) ??
    models.find(({ isLoaded }) => isLoaded) ??
    models[0];
  picker.replaceChildren(...models.map(({ name }) => new Option(name, name)));
  picker.value = chosen.name;
  picker.hidden = models.length === 1;
  byId("model").classList.toggle("unseen", !picker.hidden);
  setText(byId("model"), chosen.name);
  clearNotice("server");
  return chosen;
}

function fitPage(model) {
  setText(byId("model-facts"), model ? facts(model) : "The model loads with the first message.");
  offerImages(model?.sees ?? true);
  showContextSize(model?.contextSize ?? 0);
  fitSettings(model);
}

// Resolves to the model that the next reply comes from, once it is loaded.
export async function refreshModel(signal) {
  const { name } = await refreshPicker(signal);
  const model = await fetchModel(name, signal);
  if (name === picker.value) fitPage(model);
  return { ...model, isAmongOthers: !picker.hidden };
}

// Keeps trying while the server is away or loading. Merely looking at the page loads no model.
export async function connect() {
  try {
    const { name, isLoaded } = await refreshPicker();
    const model = isLoaded ? await fetchModel(name) : null;
    if (name === picker.value) fitPage(model);
  } catch (error) {
    const passing = error.status === 0 || error.status === 503;
    showNotice("server", error.message, passing ? {} : { "Try again": connect });
    if (passing) setTimeout(connect, RECONNECT_MS);
  }
}

export function startModelPicker() {
  picker.addEventListener("change", () => {
    picked.set(picker.value);
    connect();
  });
}
