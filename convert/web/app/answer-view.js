// The answer on the page. The photo and its answer appear and go together.

import { ADVICE, DIAGNOSES } from "./constants.js";
import { watchPatient, withPatient } from "./patient.js";
import { percent } from "./shared/differential.js";
import { element } from "./shared/dom.js";
import "./shared/heat.js";
import { WORDS } from "./words.js";

const byId = (id) => document.getElementById(id);
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
let photoUrl = null;

function showTriage({ triage, flags, photo_type, malignant_probability: risk }) {
  byId("triage").dataset.triage = byId("level").dataset.triage = triage;
  byId("level").textContent = WORDS.triage[triage].name;
  byId("photo-type").textContent = WORDS.photoTypes[photo_type] ?? "";
  // The first flag is the cause, and the others mostly follow from it.
  byId("advice").replaceChildren(...flags.slice(0, 1).map((flag) => element("li", {}, ADVICE[flag] ?? flag)));
  byId("step").textContent = WORDS.triage[triage].step;
  byId("risk").textContent = risk === null ? "" : WORDS.risk(percent(risk));
}

function showEvidence({ top, probabilities, class_maps }) {
  const chooser = byId("explained");
  const draw = () =>
    byId("heat").show({ photo: photoUrl, grid: top && class_maps[chooser.value], words: WORDS.heat });
  const labels = Object.keys(probabilities ?? {}).sort((a, b) => probabilities[b] - probabilities[a]);
  chooser.replaceChildren(...labels.map((label) => new Option(capitalised(DIAGNOSES[label] ?? label), label)));
  chooser.onchange = draw;
  byId("explanation").hidden = !top;
  draw();
}

function showVerdict(answer, info) {
  const { probabilities, photos_alone: alone } = answer;
  showTriage(answer);
  byId("alone").textContent = alone
    ? WORDS.photoAlone(WORDS.triage[alone.triage].name, DIAGNOSES[alone.top] ?? alone.top, percent(alone.probabilities[alone.top]))
    : "";
  byId("diagnoses").hidden = !probabilities;
  if (probabilities) {
    // Without floors every label is a candidate, which says nothing.
    const candidates = Object.keys(info.candidate_floors).length ? answer.candidates : null;
    byId("shortlist").hidden = !candidates;
    byId("differential").show({ probabilities, candidates, names: DIAGNOSES, words: WORDS.differential });
  }
}

export function showAnswer(answer, info, milliseconds) {
  photoUrl = URL.createObjectURL(answer.upright);
  showVerdict(answer, info);
  showEvidence(answer);
  byId("patient").hidden = !answer.top;
  watchPatient(byId("story"), (patient) => showVerdict(withPatient(info, answer, patient), info));
  byId("ran").textContent = WORDS.ran(info.name, WORDS.backends[answer.backend], milliseconds);
  byId("answer").hidden = false;
  byId("level").focus({ preventScroll: true });
}

export function clearAnswer() {
  byId("answer").hidden = true;
  byId("story").reset(); // The next photo may be another person's.
  byId("patient").open = false;
  byId("heat").clear();
  byId("differential").clear();
  if (photoUrl) URL.revokeObjectURL(photoUrl);
  photoUrl = null;
}
