// edge_runtime/answers/patient.py for the browser, and the form that asks for it.

import { AGES, WARNING_SIGNS } from "./constants.js";
import { verdict } from "./verdict.js";

const LEVELS = ["routine", "review", "urgent"];

/** Symptoms count as asked about once one is ticked, or "none". An impossible age is left out. */
function patientIn(form) {
  const { age, region } = form.elements;
  const boxes = [...form.elements.symptoms];
  const asked = boxes.some((box) => box.checked) ? boxes.filter((box) => box.value !== "none") : [];
  return {
    age: age.value && age.validity.valid ? age.valueAsNumber : null,
    region: region.value,
    symptoms: Object.fromEntries(asked.map((box) => [box.value, box.checked])),
  };
}

/** Calls `onChange` with each edit. "None" and a symptom exclude each other. */
export function watchPatient(form, onChange) {
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    for (const box of target.checked ? form.elements.symptoms : []) {
      if ((box.value === "none") !== (target.value === "none")) box.checked = false;
    }
    onChange(patientIn(form));
  };
}

function factsOf({ age, region, symptoms }) {
  const held = Math.min(Math.max(age, AGES[0]), AGES.at(-1));
  const ages = age === null ? [] : AGES.map((near) => [`age ${near}`, 1 - Math.abs(held - near) / (AGES[1] - AGES[0])]);
  return [
    ...ages.filter(([, share]) => share > 0),
    [`site ${region}`, 1],
    ...Object.entries(symptoms).map(([name, isPresent]) => [`symptoms ${name} ${isPresent ? "yes" : "no"}`, 1]),
  ];
}

function inContext(info, alone, patient) {
  const terms = info.context[alone.photo_type] ?? {};
  const facts = factsOf(patient).filter(([name]) => name in terms);
  if (!facts.length) return alone;
  const shift = (at) => facts.reduce((sum, [name, share]) => sum + share * terms[name][at], 0);
  const weighted = info.labels.map((label, at) => alone.probabilities[label] * Math.exp(shift(at)));
  const total = weighted.reduce((sum, value) => sum + value);
  const answer = verdict(info, weighted.map((value) => value / total), [], alone.photo_type);
  const listed = new Set([...answer.candidates, ...alone.candidates.filter((label) => info.malignant.includes(label))]);
  return {
    ...alone,
    ...answer,
    candidates: [...listed].sort((a, b) => answer.probabilities[b] - answer.probabilities[a]),
    triage: LEVELS[Math.max(LEVELS.indexOf(alone.triage), LEVELS.indexOf(answer.triage))],
    photos_alone: alone,
  };
}

export function withPatient(info, alone, patient) {
  const answer = inContext(info, alone, patient);
  const isRaised = answer.triage === "routine" && WARNING_SIGNS.some((sign) => patient.symptoms[sign]);
  return isRaised ? { ...answer, triage: "review", photos_alone: alone } : answer;
}
