// Keeps one whole version of the site for use with no network. VERSION, FILES and PAGE_TEXT are
// put above this when the site is written.

const PAGE = "index.html";
const SCOPE = self.registration.scope;
const CACHE_PREFIX = `edge-derm ${SCOPE} `; // Several sites may share a host.
const CACHE = CACHE_PREFIX + VERSION;
// A phone needs one of LiteRT's builds, which is stored when the page first asks for it.
const BUILD_PREFIX = "litert/litert_wasm_";
// A plain host sends none of these. The first two allow threads; the last binds workers too.
const HEADERS = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
  "Content-Security-Policy": "default-src 'self' blob: 'wasm-unsafe-eval'",
};

const news = new BroadcastChannel(self.location.href);
const progress = { done: 0, total: 0, told: 0 };

function count(chunk, stream) {
  stream.enqueue(chunk);
  progress.done += chunk.length;
  const percent = Math.floor((100 * progress.done) / progress.total);
  if (percent !== progress.told) news.postMessage({ share: Math.min(1, (progress.told = percent) / 100) });
}

const served = (body, type) => new Response(body, { headers: { ...HEADERS, "Content-Type": type } });

async function download(file, cache = "no-cache") {
  // Hosts edit and redirect pages, so this version's own is kept here and never fetched.
  if (file === PAGE) return served(PAGE_TEXT, "text/html");
  progress.total += FILES[file].bytes;
  const response = await fetch(file, { cache });
  const bytes = await new Response(response.body.pipeThrough(new TransformStream({ transform: count }))).arrayBuffer();
  // The digest keeps out a cut download and a file of another version.
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  if (btoa(String.fromCharCode(...digest)) !== FILES[file].sha256) {
    if (cache !== "reload") return download(file, "reload"); // The browser's own copy may be the wrong one.
    news.postMessage({ wrongFile: file });
    throw new Error(`${file}: not as it was written`);
  }
  return served(bytes, response.headers.get("Content-Type") ?? "");
}

/** File by file, so that a download that was cut off goes on from where it was. */
async function kept(file) {
  const cache = await caches.open(CACHE);
  if (!(await cache.match(file))) await cache.put(file, await download(file));
  return cache.match(file);
}

async function storeIfNeeded(file) {
  const olderCopy = await caches.match(file);
  if (olderCopy || !file.startsWith(BUILD_PREFIX)) await kept(file);
}

async function dropOlderVersions() {
  for (const name of await caches.keys()) {
    if (name.startsWith(CACHE_PREFIX) && name !== CACHE) await caches.delete(name);
  }
}

self.addEventListener("install", (event) => event.waitUntil(Promise.all(Object.keys(FILES).map(storeIfNeeded))));
self.addEventListener("activate", (event) => event.waitUntil(dropOlderVersions()));
self.addEventListener("message", () => self.skipWaiting());

self.addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  const address = origin + pathname;
  const file = address.slice(SCOPE.length) || PAGE;
  if (address.startsWith(SCOPE) && Object.hasOwn(FILES, file)) event.respondWith(kept(file));
});
