// A chat as plain data, and its form in a request.
//
// A chat is {id, title, messages, removed}, where `removed` has the ids of messages taken back.
// A message is {id, created, role, text}. The user's adds `images` and `files`. A reply adds
// `reasoning`, `model`, `timings`, `error` and a `state`: unfinished, done, cut (at a limit),
// stopped or failed.

import { fenced } from "./text_files.js";

const TITLE_LENGTH = 80;

// crypto.randomUUID is missing from pages that are served over a network without TLS.
function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export const newChat = () => ({ id: newId(), title: "", messages: [], removed: [] });

export const hasOutput = (reply) => reply.text !== "" || reply.reasoning !== "";

export function blankReply({ id, created }) {
  return { id, created, role: "assistant", text: "", reasoning: "", state: "unfinished" };
}

// Messages are ordered by `created`, which must rise even if the clock does not.
function nextPlace(chat) {
  return { id: newId(), created: Math.max(Date.now(), (chat.messages.at(-1)?.created ?? 0) + 1) };
}

function titleFor(text) {
  const words = text
    .trim()
    .slice(0, 4 * TITLE_LENGTH)
    .replace(/\s+/g, " ");
  return [...words].slice(0, TITLE_LENGTH).join("");
}

// Adds the user's message and a blank reply, and returns both.
export function addTurn(chat, { text, images, files }) {
  chat.title ||= titleFor(text || [...images, ...files][0].name);
  chat.messages.push({ ...nextPlace(chat), role: "user", text, images, files });
  chat.messages.push(blankReply(nextPlace(chat)));
  return chat.messages.slice(-2);
}

// A new chat with the messages before this one.
export function copyBefore(chat, message) {
  const messages = structuredClone(chat.messages.slice(0, chat.messages.indexOf(message)));
  const title = messages.length ? `${chat.title.replace(/ \(edited\)$/, "")} (edited)` : "";
  return { ...newChat(), title, messages };
}

// The tokens of the chat up to the last reply that the server counted.
export function tokensInUse(chat) {
  const timings = chat.messages.findLast((message) => message.timings)?.timings;
  return timings ? timings.cache_n + timings.prompt_n + timings.predicted_n : 0;
}

// Removes the last turn, and returns the user's message from it.
export function removeTurn(chat) {
  const turn = chat.messages.splice(-2);
  chat.removed.push(...turn.map(({ id }) => id));
  return turn[0];
}

function userContent(questions) {
  const text = questions
    .flatMap((question) => [...question.files.map(fenced), question.text])
    .filter(Boolean)
    .join("\n\n");
  const images = questions.flatMap((question) => question.images);
  if (!images.length) return text;
  const parts = images.map(({ uri }) => ({ type: "image_url", image_url: { url: uri } }));
  return text ? [...parts, { type: "text", text }] : parts;
}

// Messages that got no answer are joined to the next, since some templates insist on taking turns.
export function requestMessages(chat, system) {
  const messages = system ? [{ role: "system", content: system }] : [];
  let questions = [];
  for (const message of chat.messages) {
    if (message.role === "user") {
      questions.push(message);
    } else if (message.text) {
      const answer = { role: "assistant", content: message.text };
      if (message.reasoning) answer.reasoning_content = message.reasoning;
      messages.push({ role: "user", content: userContent(questions) }, answer);
      questions = [];
    }
  }
  return [...messages, { role: "user", content: userContent(questions) }];
}
