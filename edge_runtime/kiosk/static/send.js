// One request to the kiosk. A failure is an Error whose message the patient can read.

import { data } from "./page.js";

const PATIENCE_MS = 180_000;
const { words } = data;
const PLAIN_WORDS = {
  unreadable: words.photos.unreadable,
  photo_too_large: words.photos.too_large_alone,
  pairing_needed: words.unpaired,
};

async function post(path, body, headers) {
  try {
    const response = await fetch(path, { method: "POST", body, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    return { ok: response.ok, reply: await response.json() };
  } catch {
    throw new Error(words.review.offline);
  }
}

/** Lets the staff pair the device again without losing the visit. Resolves to whether they did. */
async function pairAgain() {
  const dialog = document.getElementById("pairing");
  const form = dialog.querySelector("form");
  for (let isWrong = false; ; isWrong = true) {
    form.reset();
    dialog.querySelector("[role=alert]").hidden = !isWrong;
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((resolve) => (dialog.onclose = resolve));
    if (dialog.returnValue !== "pair") return false;
    const body = new URLSearchParams(new FormData(form));
    if ((await fetch("/pair", { method: "POST", body }).catch(() => null))?.ok) return true;
  }
}

export async function send(path, body, headers = {}) {
  const { ok, reply } = await post(path, body, headers);
  if (ok) return reply;
  if (reply.error === "pairing_needed" && (await pairAgain())) return send(path, body, headers);
  throw new Error(PLAIN_WORDS[reply.error] ?? reply.detail);
}
