// Every staff page: leave it when the session ends, and keep the queue fresh.

const CHECK_MS = 30_000;
let wasActive = false;

export function lock() {
  document.body.replaceChildren();
  location.replace(`/login?${new URLSearchParams({ next: location.pathname })}`);
}

async function refreshLists() {
  const response = await fetch(location.href, { headers: { "X-Background": "1" } });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(part.id);
    if (replacement && !replacement.isEqualNode(part) && !part.contains(document.activeElement)) {
      part.replaceWith(replacement);
    }
  }
  const [news, latest] = [document, fresh].map((page) => page.getElementById("news"));
  if (news && latest) news.hidden = news.dataset.stamp === latest.dataset.stamp;
}

async function check() {
  // Typing a long note counts as activity; an open page alone does not.
  const headers = wasActive ? {} : { "X-Background": "1" };
  wasActive = false;
  try {
    if ((await fetch("/api/session", { headers })).status === 401) return lock();
    if (document.querySelector("[data-live], #news") && !document.hidden) await refreshLists();
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  }
}

for (const name of ["pointerdown", "keydown", "wheel"]) {
  addEventListener(name, () => (wasActive = true), { capture: true, passive: true });
}
setInterval(check, CHECK_MS);
// A page that Back brings out of the browser's memory has not been asked for a login.
addEventListener("pagehide", ({ persisted }) => persisted && document.body.replaceChildren());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
document.getElementById("print")?.addEventListener("click", () => print());
