// Joins the parts. The address names the open chat after its #, and replies go on in the others.

import {
  addTurn,
  blankReply,
  copyBefore,
  hasOutput,
  newChat,
  removeTurn,
  tokensInUse,
} from "./chat.js";
import {
  draftWouldBeLost,
  focusComposer,
  restoreDraft,
  showBusy,
  startComposer,
} from "./composer.js";
import { showContextInUse } from "./context_meter.js";
import { Generation } from "./generation.js";
import { Library } from "./library.js";
import { connect, startModelPicker } from "./model.js";
import { announce, clearNotice, showNotice } from "./notices.js";
import { ending } from "./reply_view.js";
import { startSettings } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";

const ANNOUNCED_CHARACTERS = 2000;

const generations = new Map(); // by the id of their chat
const library = new Library({ onChange: drawList, onChangeElsewhere });
const sidebar = new Sidebar({ onChoose: focusComposer, onDelete: deleteChat });
const transcript = new Transcript({ retry, takeBack, sendEdited });
let current = newChat();

const idInAddress = () => location.hash.slice(1);

async function drawList() {
  sidebar.show(await library.list(), current.id);
}

function drawChat() {
  transcript.show(current, generations.get(current.id));
  showBusy(generations.has(current.id));
  showContextInUse(tokensInUse(current));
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

function send(question) {
  if (generations.has(current.id)) return false;
  library.save(current, addTurn(current, question));
  generate(current);
  return true;
}

function sendEdited(message, text) {
  const copy = copyBefore(current, message);
  addTurn(copy, { ...message, text });
  library.save(copy, copy.messages);
  generate(copy);
  focusComposer();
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
startModelPicker();
startComposer({ send, stop: () => generations.get(current.id)?.stop() });
openAddress();
connect();
