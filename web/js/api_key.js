// The server's API key, which is asked for when the server wants one.

import { ask, byId } from "./dom.js";
import { inBrowser, inTab } from "./remembered.js";

const tabKey = inTab("key", "");
const browserKey = inBrowser("key", "");
let question = null;

export const apiKey = () => tabKey.get() || browserKey.get();

async function showDialog() {
  byId("key-reason").textContent = apiKey()
    ? "The server refused that key. Try another."
    : "Enter the key that the server was given with --api-key.";
  const accepted = await ask(byId("key-dialog"));
  if (accepted) {
    tabKey.set(byId("key").value.trim());
    browserKey.set(byId("remember-key").checked ? tabKey.get() : "");
  }
  byId("key").value = "";
  question = null;
  return accepted;
}

// Resolves to whether a key was given. Requests that are refused together share one dialog.
export function askForKey() {
  question ??= showDialog();
  return question;
}
