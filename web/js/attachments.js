// The images that will go with the next message: picked, pasted or dropped.

import { byId, element, iconButton } from "./dom.js";
import { readImage } from "./images.js";
import { announce, clearNotice, showNotice } from "./notices.js";

const MAX_IMAGES = 8;

let images = [];
let offered = false;
let reading = Promise.resolve();

export const attachedImages = () => images;

// Resolves once every file given so far is attached or refused.
export const attachmentsRead = () => reading;

export function offerImages(sees) {
  offered = sees;
  byId("attach").hidden = !sees;
}

function thumbnail(image) {
  const remove = iconButton("close", `Remove ${image.name}`, () => {
    setImages(images.filter((other) => other !== image));
    byId("prompt").focus();
  });
  return element("li", {}, element("img", { src: image.uri, alt: image.name }), remove);
}

export function setImages(chosen) {
  images = chosen;
  byId("attachments").replaceChildren(...images.map(thumbnail));
}

async function attach(files) {
  clearNotice("images");
  const refusals = [];
  for (const file of files) {
    try {
      if (!offered) throw new Error("this model cannot see images");
      if (images.length >= MAX_IMAGES)
        throw new Error(`a message holds at most ${MAX_IMAGES} images`);
      const image = await readImage(file);
      setImages([...images, image]);
      announce(`Attached ${file.name}`);
    } catch (error) {
      refusals.push(`${file.name} was not attached: ${error.message}.`);
    }
  }
  if (refusals.length > 2)
    refusals.splice(1, Infinity, `Nor were ${refusals.length - 1} other files.`);
  if (refusals.length) showNotice("images", refusals.join(" "));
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
  byId("composer").classList.toggle("dropping", offered && event.type === "dragover");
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
