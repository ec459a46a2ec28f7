import { announce, showNotice } from "./notices.js";

const CONFIRMATION_MS = 1500;

// Browsers offer navigator.clipboard only over HTTPS and on loopback.
function copyByCommand(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("the copy command was refused");
}

// Confirms on the button, whose last child is its label.
export async function copy(text, button) {
  try {
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else copyByCommand(text);
  } catch {
    showNotice("clipboard", "The browser refused to copy. Select the text and copy it by hand.");
    return;
  }
  button.lastChild.data = "Copied";
  announce("Copied");
  setTimeout(() => {
    button.lastChild.data = "Copy";
    announce("");
  }, CONFIRMATION_MS);
}
