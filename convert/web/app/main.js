// Starts the app, and takes each photo to its answer.

import { clearAnswer, showAnswer } from "./answer-view.js";
import { Classifier } from "./classifier.js";
import { keepOffline } from "./offline.js";
import "./shared/camera.js";
import { percent } from "./shared/differential.js";
import { WORDS } from "./words.js";

const byId = (id) => document.getElementById(id);
let turn = 0; // An answer is shown only if no later photo has come.

/** One of starting, failed, ready, preview, working, answered and refused. */
function enter(state, problem) {
  document.body.dataset.state = state;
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

async function start() {
  enter("starting");
  const offline = await keepOffline((restart) => offer("update", restart));
  const classifier = await Classifier.load("model.tflite");
  byId("offline").textContent = WORDS.offline[offline];
  describe(classifier);
  classifier.addEventListener("backend", () => describe(classifier));

  const camera = byId("camera");
  camera.setup({ words: WORDS.camera });
  camera.addEventListener("photo", ({ detail }) => assess(classifier, detail.file));
  camera.addEventListener("preview", ({ detail }) => beginTurn(detail.live ? "preview" : "ready"));
  document.addEventListener("visibilitychange", () => document.hidden && camera.stop());
  enter("ready");
  classifier.considerGpu();
}

addEventListener("beforeinstallprompt", (event) => {
  event.preventDefault();
  offer("install", () => event.prompt());
});
start().catch((problem) => enter("failed", problem));
