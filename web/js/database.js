// Chats in IndexedDB. Each message is a record of its own, so that saving a growing reply does not
// rewrite earlier images, and two tabs cannot overwrite each other's messages.

const NAME = "lathe";
const VERSION = 2; // in 1, the user's messages have no `files`

let connection = null;

function connect() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(NAME, VERSION);
    request.onupgradeneeded = ({ oldVersion }) => {
      if (oldVersion > 0) return;
      request.result.createObjectStore("chats", { keyPath: "id" });
      request.result.createObjectStore("messages", { keyPath: ["chat", "id"] });
    };
    request.onerror = () => reject(request.error);
    request.onsuccess = () => {
      const database = request.result;
      database.onclose = database.onversionchange = () => {
        database.close();
        connection = null;
      };
      resolve(database);
    };
  });
}

// Resolves, once all is committed, to the results of the requests that `work` returns.
async function transact(mode, work) {
  connection ??= connect().catch((error) => {
    connection = null;
    throw error;
  });
  const transaction = (await connection).transaction(["chats", "messages"], mode);
  return new Promise((resolve, reject) => {
    transaction.onabort = () => reject(transaction.error ?? new Error("the browser gave up"));
    try {
      const requests =
        work(transaction.objectStore("chats"), transaction.objectStore("messages")) ?? [];
      transaction.oncomplete = () => resolve(requests.map((request) => request.result));
      transaction.commit(); // without waiting for events, which a closing page never gets
    } catch (error) {
      reject(error);
      transaction.abort();
    }
  });
}

// An array sorts after every string.
const messagesOf = (id) => IDBKeyRange.bound([id], [id, []]);

export const summaryOf = ({ id, title, messages }) => ({
  id,
  title,
  updated: messages.at(-1).created,
});

export async function readSummaries() {
  const [summaries] = await transact("readonly", (chats) => [chats.getAll()]);
  return summaries;
}

export async function readChat(id) {
  const read = (chats, messages) => [chats.get(id), messages.getAll(messagesOf(id))];
  const [summary, messages] = await transact("readonly", read);
  if (!summary) return null;
  messages.sort((a, b) => a.created - b.created);
  for (const message of messages) if (message.role === "user") message.files ??= [];
  return { id, title: summary.title, messages, removed: [] };
}

export function writeChat(chat, changedMessages) {
  const summary = summaryOf(chat);
  return transact("readwrite", (chats, messages) => {
    chats.put(summary);
    for (const message of changedMessages) messages.put({ ...message, chat: chat.id });
    for (const id of chat.removed) messages.delete([chat.id, id]);
  });
}

export function deleteChat(id) {
  return transact("readwrite", (chats, messages) => {
    chats.delete(id);
    messages.delete(messagesOf(id));
  });
}
