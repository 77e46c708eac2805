// An on-screen keyboard, for a touch panel whose browser has none. Phones use their own.

import { element } from "/static/shared/dom.js";

const TEXT_FIELDS = "input:is(:not([type]), [type=password]):not([hidden] *)";
const hasOwnKeyboard = /Android|iPhone|iPad|Macintosh|Windows|CrOS/.test(navigator.userAgent);

export class Keyboard {
  #panel = document.getElementById("keyboard");
  #switch = document.getElementById("keyboard-switch");
  #choice = null; // Until the switch is used, it opens for a finger and not for a mouse.
  #field = null;
  #isShifted = false;

  constructor(words) {
    const key = (attributes, text) =>
      element("button", { type: "button", tabindex: "-1", ...attributes }, text);
    const [plain, shifted] = [words.keys, words.shifted].map((rows) => rows.split(" ").map((row) => [...row]));
    const rows = plain.map((row, y) =>
      row.map((letter, x) => key({ "data-plain": letter, "data-shifted": shifted[y]?.[x] ?? letter }, letter)),
    );
    rows.push(["shift", "space", "delete", "enter"].map((name) => key({ "data-key": name }, words[name])));
    this.#panel.append(...rows.map((keys) => element("div", {}, ...keys)));

    // The field keeps the focus, and so its caret.
    for (const part of [this.#panel, this.#switch]) {
      part.addEventListener("mousedown", (event) => event.preventDefault());
    }
    // On the way down, since two fingers at once give no click. A screen reader gives only that.
    this.#panel.dataset.repeats = "";
    this.#panel.addEventListener("pointerdown", ({ target }) => this.#press(target.dataset));
    this.#panel.addEventListener("click", ({ target, detail }) => detail || this.#press(target.dataset));
    this.#switch.addEventListener("click", () => this.#toggle());
    // On click and not on focus, so that nothing moves under a finger that is still down.
    document.querySelector("main").addEventListener("click", ({ target, pointerType }) => {
      if (target === this.#switch) return;
      const field = target.closest("label")?.querySelector("input") ?? target;
      const isWanted = this.#choice ?? (this.#field || (pointerType === "touch" && !hasOwnKeyboard));
      if (isWanted && field.matches(TEXT_FIELDS)) this.#open(field);
      else this.close();
    });
    addEventListener("keydown", () => this.close()); // There is a real one.
  }

  offer(isUseful) {
    this.#switch.hidden = !isUseful;
    this.close();
  }

  reset() {
    this.#choice = null;
    this.close();
  }

  close() {
    this.#show(null);
  }

  #open(field) {
    this.#show(field);
    field.inputMode = "none";
    field.focus();
    field.scrollIntoView({ block: "nearest" });
  }

  #show(field) {
    this.#field = field;
    this.#panel.hidden = !field;
    this.#switch.setAttribute("aria-pressed", Boolean(field));
    this.#shift(false);
  }

  #toggle() {
    this.#choice = !this.#field;
    const focused = document.activeElement.closest(TEXT_FIELDS);
    if (this.#choice) this.#open(focused ?? document.querySelector(TEXT_FIELDS));
    else this.close();
  }

  #shift(isShifted) {
    this.#isShifted = isShifted;
    this.#panel.querySelector('[data-key="shift"]').setAttribute("aria-pressed", isShifted);
    for (const key of this.#panel.querySelectorAll("[data-plain]")) {
      key.textContent = isShifted ? key.dataset.shifted : key.dataset.plain;
    }
  }

  #press({ key, plain, shifted }) {
    const field = this.#field;
    if (!field) return;
    if (key === "shift") return this.#shift(!this.#isShifted);
    if (key === "enter") {
      const fields = [...document.querySelectorAll(TEXT_FIELDS)];
      const next = fields.slice(fields.indexOf(field) + 1).find(({ value }) => !value);
      return next ? this.#open(next) : this.close();
    }
    const { selectionStart: start, selectionEnd: end } = field;
    const text = key === "space" ? " " : this.#isShifted ? shifted : plain;
    if (key === "delete") {
      field.setRangeText("", start === end ? Math.max(start - 1, 0) : start, end, "end");
    } else if (text && field.value.length - (end - start) < field.maxLength) {
      field.setRangeText(text, start, end, "end");
      this.#shift(false);
    }
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
