// The case page: the differential, and Grad-CAM or SHAP for each photo.

import "/static/shared/differential.js";
import { element } from "/static/shared/dom.js";
import "/static/shared/heat.js";
import "./draft.js";
import { data, fill } from "./page.js";
import "./zoom.js";

const { words, model, names } = data;
const POLL_MS = 700;
const HEAT_WORDS = { photo: words.heat, opacity: words.opacity, noMap: words.no_map };
const LEGENDS = {
  gradcam: { low: words.less, legend: words.evidence, high: words.more },
  signed: { low: words.against, legend: words.contribution, high: words.towards },
};

async function ask(url, method) {
  const headers = { "X-CSRF-Token": data.csrf };
  const response = await fetch(url, { method, headers }).catch(() => {
    throw new Error(data.offline);
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.detail);
  return reply;
}

async function shapOf(photo) {
  let job = await ask(`${photo}/shap`, "POST");
  while (job.state === "running") {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    job = await ask(`${photo}/shap`, "GET");
  }
  if (job.state !== "done") throw new Error(words.shap_failed);
  return job;
}

function explain(panel) {
  const { position } = panel.dataset;
  const photo = `/api/cases/${data.number}/photos/${position}`;
  const [heat, menu, button, status] = ["derm-heat", "select", "button", "[role=status]"].map((part) =>
    panel.querySelector(part),
  );
  const maps = [];
  const add = (title, label, grid, scale) => {
    maps.push({ grid, scale });
    menu.append(element("option", {}, fill(title, { diagnosis: names[label] ?? label })));
  };
  const show = (index) => {
    const { grid, scale } = maps[(menu.selectedIndex = index)];
    heat.show({ photo, grid, scale, words: { ...HEAT_WORDS, ...LEGENDS[scale] } });
  };

  const likeliestFirst = Object.entries(model.probabilities).sort(([, a], [, b]) => b - a);
  for (const [label] of likeliestFirst) add(words.gradcam, label, data.gradcams[position - 1][label], "gradcam");
  show(0);
  menu.addEventListener("change", () => show(menu.selectedIndex));
  button.addEventListener("click", async () => {
    button.disabled = true;
    status.textContent = words.shap_running;
    try {
      const { label, values } = await shapOf(photo);
      add(words.shap, label, values, "signed");
      show(maps.length - 1);
      status.textContent = "";
      button.hidden = true;
    } catch ({ message }) {
      status.textContent = message;
      button.disabled = false;
    }
  });
}

if (model) document.querySelector("derm-differential").show({ ...model, names, words });
document.querySelectorAll(".explained").forEach(explain);
document.getElementById("ask-delete").addEventListener("click", () => document.getElementById("delete").showModal());
