// The user's choices for a request, and their controls. What is null is left to the server.

import { ask, byId } from "./dom.js";
import { showNotice } from "./notices.js";
import { inBrowser } from "./remembered.js";

const general = inBrowser("settings", { system: "", temperature: null, thinking: null });
// A depth suits only the model that it was chosen for.
const depth = inBrowser("depth", { model: null, loops: null, threshold: null });
let model = null;

function change(remembered, changes) {
  if (remembered.set({ ...remembered.get(), ...changes })) return;
  showNotice(
    "settings",
    "The browser would not store the settings, so they last until you reload.",
  );
}

function chosenDepth() {
  const { model: name, loops, threshold } = depth.get();
  if (!model?.depth || name !== model.name) return { loops: null, threshold: null };
  return {
    loops: loops <= model.depth.max_loops ? loops : null,
    threshold: model.depth.exit_gate ? threshold : null,
  };
}

function changeDepth(changes) {
  change(depth, { ...chosenDepth(), ...changes, model: model.name });
}

export function fitSettings(served) {
  if (JSON.stringify(served) === JSON.stringify(model)) return;
  model = served;
  byId("thinking-field").hidden = !model.thinks;
  byId("thinking").checked = general.get().thinking ?? model.defaults.thinking;
  byId("temperature").placeholder = `The server's default, ${model.defaults.temperature}`;
  byId("loops-field").hidden = !model.depth;
  byId("threshold-field").hidden = !model.depth?.exit_gate;
  if (!model.depth) return;

  const option = (loops) => new Option(loops === 1 ? "1 loop" : `${loops} loops`, loops);
  byId("loops").replaceChildren(
    ...Array.from({ length: model.depth.max_loops }, (_, i) => option(i + 1)),
  );
  byId("loops").value = chosenDepth().loops ?? model.depth.loops;
  byId("loops-field").title =
    `Times through the layers. The server's default is ${model.depth.loops}.`;
  byId("threshold").placeholder = `The server's default, ${model.depth.exit_threshold}`;
}

export const systemPrompt = () => general.get().system;

export function requestFields() {
  const { temperature } = general.get();
  const { loops, threshold } = chosenDepth();
  const fields = { temperature, loops, exit_threshold: threshold };
  if (model.thinks) fields.chat_template_kwargs = { enable_thinking: byId("thinking").checked };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
}

const numberIn = (input) => (input.value === "" ? null : input.valueAsNumber);

async function edit() {
  byId("system").value = systemPrompt();
  byId("temperature").value = general.get().temperature ?? "";
  byId("threshold").value = chosenDepth().threshold ?? "";
  if (!(await ask(byId("settings")))) return;
  change(general, {
    system: byId("system").value.trim(),
    temperature: numberIn(byId("temperature")),
  });
  if (model?.depth) changeDepth({ threshold: numberIn(byId("threshold")) });
}

export function startSettings() {
  byId("thinking").addEventListener("change", ({ target }) =>
    change(general, { thinking: target.checked }),
  );
  byId("loops").addEventListener("change", ({ target }) =>
    changeDepth({ loops: Number(target.value) }),
  );
  byId("open-settings").addEventListener("click", edit);
}
