// The images and text files that will go with the next message: picked, pasted or dropped.

import { byId, element, iconButton } from "./dom.js";
import { readImage } from "./images.js";
import { announce, clearNotice, showNotice } from "./notices.js";
import { readTextFile } from "./text_files.js";

const MAX_OF_A_KIND = 8;

let attached = { images: [], files: [] };
let takesImages = false;
let reading = Promise.resolve();

export const attachments = () => attached;
export const hasAttachments = () => attached.images.length + attached.files.length > 0;

// Resolves once every file given so far is attached or refused.
export const attachmentsRead = () => reading;

export function offerImages(sees) {
  takesImages = sees;
}

function thumbnail(kind, item) {
  const remove = iconButton("close", `Remove ${item.name}`, () => {
    setAttachments({ ...attached, [kind]: attached[kind].filter((other) => other !== item) });
    byId("prompt").focus();
  });
  const shown = item.uri
    ? element("img", { src: item.uri, alt: item.name })
    : element("span", {}, item.name);
  return element("li", {}, shown, remove);
}

export function setAttachments({ images, files }) {
  attached = { images, files };
  byId("attachments").replaceChildren(
    ...images.map((image) => thumbnail("images", image)),
    ...files.map((file) => thumbnail("files", file)),
  );
}

async function attachOne(file) {
  const isImage = file.type.startsWith("image/") && file.type !== "image/svg+xml";
  const kind = isImage ? "images" : "files";
  if (isImage && !takesImages) throw new Error("this model cannot see images");
  if (attached[kind].length >= MAX_OF_A_KIND)
    throw new Error(`a message holds at most ${MAX_OF_A_KIND} ${kind}`);
  const item = await (isImage ? readImage(file) : readTextFile(file));
  setAttachments({ ...attached, [kind]: [...attached[kind], item] });
}

async function attach(files) {
  clearNotice("attachments");
  const refusals = [];
  for (const file of files) {
    try {
      await attachOne(file);
      announce(`Attached ${file.name}`);
    } catch (error) {
      refusals.push(`${file.name} was not attached: ${error.message}.`);
    }
  }
  if (refusals.length > 2)
    refusals.splice(1, Infinity, `Nor were ${refusals.length - 1} other files.`);
  if (refusals.length) showNotice("attachments", refusals.join(" "));
}

function queue(fileList) {
  const files = [...fileList]; // the browser empties the list after the event
  reading = reading.then(() => attach(files));
}

function onPaste(event) {
  const { files, types } = event.clipboardData;
  // Office programs put a picture of the copied text beside the text.
  const isRichText = types.includes("text/plain") && types.includes("text/html");
  if (!files.length || isRichText) return;
  event.preventDefault();
  queue(files);
}

// Dropped files are always taken, or the browser would leave the page to show them.
function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("composer").classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") queue(event.dataTransfer.files);
}

export function startAttachments() {
  const picker = byId("picker");
  byId("attach").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    queue(picker.files);
    picker.value = "";
  });
  byId("prompt").addEventListener("paste", onPaste);
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
}
