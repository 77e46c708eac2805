// The page's side of the service worker: store the site, and offer a newer version.

const SCRIPT = new URL("service-worker.js", import.meta.url).href;
const RELOADED = "reloaded";
const news = new BroadcastChannel(SCRIPT);

const once = (target, name) =>
  new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

async function reaches(worker, state) {
  while (worker.state !== state && worker.state !== "redundant") await once(worker, "statechange");
  return worker.state === state;
}

function watchForUpdate(registration, onUpdate) {
  const offer = async (worker) => {
    if (!worker || !(await reaches(worker, "installed"))) return;
    // In every open tab, since the old version's files are then gone.
    once(navigator.serviceWorker, "controllerchange").then(() => location.reload());
    onUpdate(() => worker.postMessage("take over"));
  };
  offer(registration.waiting ?? registration.installing);
  registration.addEventListener("updatefound", () => offer(registration.installing));
  const look = () => registration.update().catch(() => {}); // It fails whenever there is no network.
  addEventListener("online", look);
  document.addEventListener("visibilitychange", () => document.hidden || look());
  look();
}

/** Only a page that the service worker served has threads, so this ends in one reload. */
async function install() {
  if (history.state === RELOADED) throw new Error("the browser passes the service worker by");
  const registration = await navigator.serviceWorker.register(SCRIPT);
  const worker = registration.active ?? registration.waiting ?? registration.installing;
  if (!(await reaches(worker, "activated"))) throw new Error("the download failed");
  history.replaceState(RELOADED, "");
  location.reload();
  await new Promise(() => {});
}

/** Resolves to "ready", "insecure" or "failed". `onUpdate` gets a function that restarts the app. */
export async function keepOffline({ onUpdate, onProgress, onWrongFile }) {
  if (!isSecureContext) return "insecure";
  news.onmessage = ({ data }) => (data.wrongFile ? onWrongFile(data.wrongFile) : onProgress(data.share));
  try {
    if (navigator.serviceWorker.controller?.scriptURL !== SCRIPT) await install();
    watchForUpdate(await navigator.serviceWorker.ready, onUpdate);
    navigator.storage?.persist?.();
    return "ready";
  } catch {
    return "failed";
  } finally {
    history.replaceState(null, "");
  }
}
