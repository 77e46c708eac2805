// Keeps a half-written answer on the server, so that leaving the page or a lapsed login loses none.

import { lock } from "./staff.js";

const PAUSE_MS = 700;
const form = document.getElementById("answer");
let timer = null;

async function save() {
  clearTimeout(timer);
  timer = null;
  const body = new URLSearchParams(new FormData(form));
  const options = { method: "POST", body, keepalive: true, redirect: "manual" };
  const response = await fetch(`${form.getAttribute("action")}/draft`, options).catch(() => null);
  if (response?.type === "opaqueredirect") lock();
}

form.addEventListener("input", () => (timer ??= setTimeout(save, PAUSE_MS)));
form.addEventListener("submit", () => {
  clearTimeout(timer);
  timer = null;
});
// At once, so that it is there before the next page is.
addEventListener("beforeunload", () => void (timer && save()));
document.addEventListener("visibilitychange", () => timer && save());
