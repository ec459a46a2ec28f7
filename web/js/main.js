// Joins the parts. The address names the open chat after its #, and replies go on in the others.

import { addTurn, blankReply, hasOutput, newChat, removeTurn } from "./chat.js";
import {
  draftWouldBeLost,
  focusComposer,
  restoreDraft,
  showBusy,
  startComposer,
} from "./composer.js";
import { Generation } from "./generation.js";
import { Library } from "./library.js";
import { ending } from "./message_view.js";
import { connect } from "./model.js";
import { announce, clearNotice, showNotice } from "./notices.js";
import { startSettings } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";

const ANNOUNCED_CHARACTERS = 2000;

const generations = new Map(); // by the id of their chat
const library = new Library({ onChange: drawList, onChangeElsewhere });
const sidebar = new Sidebar({ onChoose: focusComposer, onDelete: deleteChat });
const transcript = new Transcript({ retry, takeBack });
let current = newChat();

const idInAddress = () => location.hash.slice(1);

async function drawList() {
  sidebar.show(await library.list(), current.id);
}

function drawChat() {
  transcript.show(current, generations.get(current.id));
  showBusy(generations.has(current.id));
  document.title = current.title ? `${current.title} · lathe` : "lathe";
}

function show(chat) {
  if (chat.id !== current.id) transcript.follow();
  current = chat;
  history.replaceState(
    null,
    "",
    chat.messages.length ? `#${chat.id}` : location.pathname + location.search,
  );
  drawChat();
  drawList();
}

async function openAddress() {
  const id = idInAddress();
  const live = () => generations.get(id)?.chat; // a reply may start or end while the chat is read
  const chat = live() ?? (id ? await library.open(id) : null);
  if (id === idInAddress()) show(live() ?? chat ?? newChat());
}

function leave(id) {
  generations.get(id)?.stop();
  if (id === current.id) show(newChat());
}

function deleteChat(id) {
  leave(id);
  library.delete(id);
  focusComposer();
}

function onChangeElsewhere(id, deleted) {
  if (deleted) leave(id);
  else if (id === current.id && !generations.has(id)) openAddress();
}

// Fills the chat's last message. If a retry brings nothing, the reply that it `replaces` returns.
async function generate(chat, replaces) {
  const generation = new Generation(chat, library);
  const reply = chat.messages.at(-1);
  generations.set(chat.id, generation);
  clearNotice("retry");
  announce("Reading the prompt");
  transcript.follow();
  show(chat);

  await generation.run(() => chat === current && transcript.drawSoon());

  generations.delete(chat.id);
  if (replaces && hasOutput(replaces) && !hasOutput(reply)) {
    chat.messages[chat.messages.length - 1] = replaces;
    if (reply.error) showNotice("retry", `The earlier reply is kept. ${reply.error}`);
  }
  library.save(chat, chat.messages.slice(-1));
  if (chat !== current) return;
  drawChat();
  announce([reply.text.slice(0, ANNOUNCED_CHARACTERS), reply.error ?? ending(reply)].join(" "));
}

function send(text, images) {
  if (generations.has(current.id)) return false;
  library.save(current, addTurn(current, text, images));
  generate(current);
  return true;
}

function retry() {
  const earlier = current.messages.pop();
  current.messages.push(blankReply(earlier));
  generate(current, earlier);
  focusComposer();
}

function takeBack() {
  if (current.messages.length === 2) {
    restoreDraft(current.messages[0]);
    deleteChat(current.id);
  } else {
    restoreDraft(removeTurn(current));
    library.save(current, []);
    drawChat();
  }
}

function checkpoint() {
  for (const generation of generations.values()) generation.checkpoint();
}

addEventListener("hashchange", openAddress);
addEventListener("pagehide", checkpoint);
addEventListener("beforeunload", (event) => {
  checkpoint();
  if (library.hasUnsaved || draftWouldBeLost()) event.preventDefault();
});

startSettings();
startComposer({ send, stop: () => generations.get(current.id)?.stop() });
openAddress();
connect();
