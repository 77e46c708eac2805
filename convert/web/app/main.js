// Starts the app, and takes each photo to its answer.

import { clearAnswer, showAnswer } from "./answer-view.js";
import { Classifier } from "./classifier.js";
import { keepOffline } from "./offline.js";
import "./shared/camera.js";
import { percent } from "./shared/differential.js";
import "./shared/taps.js";
import { WORDS } from "./words.js";

const byId = (id) => document.getElementById(id);
let turn = 0; // An answer is shown only if no later photo has come.
let current;

/** The camera's preview only covers what was there, so cancelling it loses nothing. */
function showState() {
  document.body.dataset.state = byId("camera").live ? "preview" : current;
}

/** One of starting, failed, ready, working, answered and refused. */
function enter(state, problem) {
  current = state;
  showState();
  byId("status").textContent = WORDS.status[state] ?? "";
  const detail = problem?.message ? ` (${problem.message})` : "";
  byId("problem").textContent = problem ? WORDS.problems[problem.kind ?? "engine"] + detail : "";
}

function beginTurn(state) {
  clearAnswer();
  enter(state);
  scrollTo(0, 0);
  return ++turn;
}

async function assess(classifier, file) {
  const started = performance.now();
  const ownTurn = beginTurn("working");
  try {
    const answer = await classifier.predict(file);
    if (ownTurn !== turn) return;
    enter("answered");
    showAnswer(answer, classifier.info, performance.now() - started);
  } catch (problem) {
    if (ownTurn !== turn) return;
    clearAnswer();
    enter("refused", problem);
  }
}

function describe(classifier) {
  const { name, measured, trained_on, licence, checks } = classifier.info;
  byId("equipment").textContent = WORDS.equipment[classifier.info.photo_types];
  byId("model").textContent = name;
  byId("accuracy").textContent = measured
    ? WORDS.accuracy(percent(measured.accuracy), percent(measured.balanced_accuracy), measured.images)
    : WORDS.unmeasured;
  byId("trained-on").textContent = trained_on;
  byId("licence").textContent = licence;
  byId("gpu").textContent = WORDS.gpu[classifier.gpuStatus];
  byId("unchecked").hidden = checks.length > 0;
  byId("about").hidden = false;
}

function offer(id, action) {
  byId(id).hidden = false;
  byId(id).onclick = () => {
    byId(id).hidden = true;
    action();
  };
}

function showProgress(share) {
  if (current !== "starting") return;
  document.querySelector("progress").value = share;
  byId("status").textContent = WORDS.downloading(percent(share));
}

async function start() {
  enter("starting");
  const offline = await keepOffline({
    onUpdate(restart) {
      byId("site-problem").textContent = "";
      offer("update", restart);
    },
    onProgress: showProgress,
    onWrongFile: (file) => (byId("site-problem").textContent = WORDS.wrongFile(file)),
  });
  const classifier = await Classifier.load("model.tflite");
  byId("offline").textContent = WORDS.offline[offline];
  describe(classifier);
  classifier.addEventListener("backend", () => describe(classifier));

  const camera = byId("camera");
  camera.setup({ words: WORDS.camera });
  camera.addEventListener("photo", ({ detail }) => assess(classifier, detail.file));
  camera.addEventListener("preview", () => {
    showState();
    scrollTo(0, 0);
  });
  document.addEventListener("visibilitychange", () => document.hidden && camera.stop());
  enter("ready");
  classifier.considerGpu();
}

addEventListener("beforeinstallprompt", (event) => {
  event.preventDefault();
  offer("install", () => event.prompt());
});
start().catch((problem) => enter("failed", problem));
