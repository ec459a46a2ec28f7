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

function chosenDepth(served = model) {
  const { model: name, loops, threshold } = depth.get();
  if (!served?.depth || name !== served.name) return { loops: null, threshold: null };
  return {
    loops: loops <= served.depth.max_loops ? loops : null,
    threshold: served.depth.exit_gate ? threshold : null,
  };
}

function changeDepth(changes) {
  change(depth, { ...chosenDepth(), ...changes, model: model.name });
}

const thinks = (served) => general.get().thinking ?? served.defaults.thinking;

// `served` is null for a model that is not loaded yet.
export function fitSettings(served) {
  if (JSON.stringify(served) === JSON.stringify(model)) return;
  model = served;
  byId("thinking-field").hidden = !model?.thinks;
  byId("loops-field").hidden = !model?.depth;
  byId("threshold-field").hidden = !model?.depth?.exit_gate;
  byId("temperature").placeholder = "The server's default";
  if (!model) return;
  byId("thinking").checked = thinks(model);
  byId("temperature").placeholder += `, ${model.defaults.temperature}`;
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

export function requestFields(served) {
  const { temperature } = general.get();
  const { loops, threshold } = chosenDepth(served);
  const fields = { model: served.name, temperature, loops, exit_threshold: threshold };
  if (served.thinks) fields.chat_template_kwargs = { enable_thinking: thinks(served) };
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
