// Clears the screen when nobody has touched it for a while, after a warning.

import { fill } from "./page.js";

const WARNING_SECONDS = 20;
const LONGEST_CHOICE_MS = 600_000;

export class IdleWatch {
  #dialog = document.getElementById("idle");
  #lastActive = performance.now();
  #choosingUntil = 0;

  constructor(seconds, text, { hasSomethingToClear, clear }) {
    const touch = () => (this.#lastActive = performance.now());
    for (const name of ["keydown", "input", "click", "wheel", "photo"]) {
      addEventListener(name, touch, { capture: true, passive: true });
    }
    // The warning stays until the finger lifts.
    addEventListener("pointerdown", () => this.#dialog.open || touch(), { capture: true, passive: true });
    // The page sees no touches while the file chooser is open.
    addEventListener("choosing", ({ detail }) => {
      touch();
      this.#choosingUntil = detail.isOpen ? performance.now() + LONGEST_CHOICE_MS : 0;
    });
    setInterval(() => {
      if (!hasSomethingToClear() || performance.now() < this.#choosingUntil) touch();
      const left = Math.ceil(seconds - (performance.now() - this.#lastActive) / 1000);
      if (left <= 0) return clear();
      if (left > Math.min(WARNING_SECONDS, seconds / 2)) return this.#dialog.close();
      this.#dialog.querySelector("p").textContent = fill(text, { seconds: left });
      if (!this.#dialog.open) this.#dialog.showModal();
    }, 500);
  }

  dismiss() {
    this.#choosingUntil = 0;
    this.#dialog.close();
  }
}
