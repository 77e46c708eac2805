// <derm-heat>: an upright photo under a small heat grid, with an opacity slider and a legend.
//
//   show({ photo, grid, scale, words })
//     photo  a URL, or a <canvas>, which is then moved into this element
//     grid   rows of numbers that cover the whole photo, at any scale; null shows the photo alone
//     scale  "gradcam" (default): viridis over the positive part, as `infer --explain` draws it
//            "signed": blue below zero, orange above, clear at zero; for SHAP values
//     words  { photo, opacity, low, legend, high, noMap }: the photo's text alternative, the
//            slider's label, the legend's left end, middle and right end, and what is said in
//            their place when the grid has no heat. Only `photo` without a grid.
//   clear()
//
// The slider keeps its place from one show() to the next. Set --derm-photo-height in CSS to
// limit the photo's height.

import { element } from "./dom.js";
import PALETTES from "./palettes.js";

const HEAT_SIDE = 64;
const DEFAULT_OPACITY = 60;

// Strength is how far a level hides the photo.
const SCALES = {
  gradcam: {
    stops: PALETTES.gradcam,
    peak: (values) => Math.max(...values),
    level: (share) => Math.max(share, 0),
    strength: (level) => 0.2 + 0.8 * level,
  },
  signed: {
    stops: PALETTES.signed,
    peak: (values) => Math.max(...values.map(Math.abs)),
    level: (share) => (share + 1) / 2,
    strength: (level) => Math.sqrt(Math.abs(2 * level - 1)),
  },
};

/** The value at a fractional `position` among `count` samples. */
function interpolate(count, position, sample) {
  const clamped = Math.min(Math.max(position, 0), count - 1);
  const before = Math.floor(clamped);
  const weight = clamped - before;
  return sample(before) * (1 - weight) + sample(Math.ceil(clamped)) * weight;
}

function colourTable({ stops, strength }) {
  const table = new Uint8ClampedArray(256 * 4);
  for (let step = 0; step < 256; step++) {
    const position = (step / 255) * (stops.length - 1);
    for (let channel = 0; channel < 3; channel++) {
      table[4 * step + channel] = interpolate(stops.length, position, (at) => stops[at][channel]);
    }
    table[4 * step + 3] = 255 * strength(step / 255);
  }
  return table;
}

for (const scale of Object.values(SCALES)) scale.colours = colourTable(scale);

function canvasOf(pixels, width, className) {
  const image = new ImageData(pixels, width);
  const attributes = { class: className, width, height: image.height, "aria-hidden": "true" };
  const canvas = element("canvas", attributes);
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return canvas;
}

/** Values are smoothed before they are coloured, so that every colour is one of the legend's. */
function heatLayer(grid, scale, peak) {
  const levels = grid.map((row) => row.map((value) => scale.level(value / peak)));
  const along = (count, pixel, sample) =>
    interpolate(count, ((pixel + 0.5) * count) / HEAT_SIDE - 0.5, sample);
  const wide = levels.map((row) =>
    Array.from({ length: HEAT_SIDE }, (_, x) => along(row.length, x, (at) => row[at])),
  );
  const colours = new Uint32Array(scale.colours.buffer);
  const pixels = new Uint32Array(HEAT_SIDE * HEAT_SIDE);
  for (let y = 0; y < HEAT_SIDE; y++) {
    for (let x = 0; x < HEAT_SIDE; x++) {
      const level = along(wide.length, y, (at) => wide[at][x]);
      pixels[y * HEAT_SIDE + x] = colours[Math.round(255 * level)];
    }
  }
  return canvasOf(new Uint8ClampedArray(pixels.buffer), HEAT_SIDE, "derm-heat-layer");
}

function legend(scale, words) {
  const opaque = scale.colours.map((value, index) => (index % 4 === 3 ? 255 : value));
  return element(
    "div",
    { class: "derm-legend" },
    canvasOf(opaque, 256, "derm-ramp"),
    ...[words.low, words.legend, words.high].map((text) => element("span", {}, text)),
  );
}

function pictureOf(photo, description) {
  if (typeof photo === "string") return element("img", { src: photo, alt: description });
  photo.setAttribute("role", "img");
  photo.setAttribute("aria-label", description);
  return photo;
}

export class Heat extends HTMLElement {
  #opacity = DEFAULT_OPACITY;

  show({ photo, grid = null, scale = "gradcam", words }) {
    const frame = element("div", { class: "derm-frame" }, pictureOf(photo, words.photo));
    if (!grid) return this.replaceChildren(frame);
    const peak = SCALES[scale].peak(grid.flat());
    // An overlay that is cold all over would read as "no evidence", even from a model with no maps.
    if (peak <= 0) return this.replaceChildren(frame, element("p", { class: "derm-muted" }, words.noMap));
    const layer = frame.appendChild(heatLayer(grid, SCALES[scale], peak));
    this.replaceChildren(frame, legend(SCALES[scale], words), this.#slider(layer, words.opacity));
  }

  clear() {
    this.replaceChildren();
  }

  #slider(layer, label) {
    const input = element("input", { type: "range", max: 100, step: 5, value: this.#opacity });
    const apply = () => {
      this.#opacity = input.valueAsNumber;
      layer.style.opacity = this.#opacity / 100;
    };
    input.addEventListener("input", apply);
    apply();
    return element("label", { class: "derm-slider" }, element("span", {}, label), input);
  }
}

customElements.define("derm-heat", Heat);
