// One person's way through the steps, from consent to a case number.

import { element } from "/static/shared/dom.js";
import { data, fill } from "./page.js";
import { Photos } from "./photos.js";
import { send } from "./send.js";

const { words } = data;
const copyOf = (id) => document.importNode(document.getElementById(id).content, true);

/** Phones in some languages type digits of their own. */
function asNumber(typed) {
  const zeros = [0x30, 0x660, 0x6f0, 0x966, 0x9e6, 0xe50, 0xff10];
  const digits = [...typed.trim()].map((digit) =>
    zeros.map((zero) => digit.codePointAt(0) - zero).find((value) => value >= 0 && value <= 9),
  );
  return digits.length && !digits.includes(undefined) ? Number(digits.join("")) : NaN;
}

export class Visit {
  isSending = false;
  #id = crypto.randomUUID();
  #doubtedNumber = "";
  #isDone = false;
  #step = 0;
  #main;
  #hooks;
  #form;
  #sections;
  #photos;

  constructor(main, hooks) {
    main.replaceChildren(copyOf("visit"));
    this.#main = main;
    this.#hooks = hooks;
    this.#form = main.querySelector("#steps");
    this.#sections = [...this.#form.querySelectorAll("section")];
    this.#photos = new Photos(main, (message) => this.#say(message));
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#advance();
    });
    this.#form.addEventListener("input", ({ target }) => this.#edited(target));
    this.#part("#back").addEventListener("click", () => this.isSending || this.#go(this.#step - 1));
    this.#go(0);
  }

  get isBegun() {
    return this.#isDone || this.#step > 0 || [...new FormData(this.#form).values()].some(Boolean);
  }

  end() {
    this.#main.replaceChildren();
  }

  get #name() {
    return this.#sections[this.#step].dataset.step;
  }

  #part(selector) {
    return this.#form.querySelector(selector);
  }

  #say(problem) {
    this.#part("#problem").textContent = problem;
  }

  #edited(input) {
    this.#say("");
    input.removeAttribute("aria-invalid");
    if (input.name !== "symptoms" || !input.checked) return;
    // "None of these" has no value, and excludes the others.
    for (const other of this.#form.elements.symptoms) {
      if (Boolean(other.value) !== Boolean(input.value)) other.checked = false;
    }
  }

  #go(step) {
    this.#step = step;
    this.#sections.forEach((section, index) => (section.hidden = index !== step));
    const section = this.#sections[step];
    const labels = { consent: words.consent.start, review: words.review.send };
    this.#part("#next").textContent = labels[this.#name] ?? words.intake.next;
    this.#part("#back").hidden = step === 0;
    this.#part("#disclaimer").hidden = step > 0;
    this.#say("");
    this.#showProgress(step);
    this.#photos.showCamera(this.#name === "photos");
    if (this.#name === "review") this.#recap();
    this.#hooks.onStep({ isFirst: step === 0, takesText: Boolean(section.querySelector("input:not([type])")) });
    section.querySelector("h1").focus();
  }

  #showProgress(step) {
    const progress = document.getElementById("progress");
    const steps = this.#sections.length - 1;
    progress.hidden = step === 0;
    progress.querySelector("span").textContent = fill(words.intake.step, { step, steps });
    progress.querySelector("progress").value = step / steps;
  }

  /** The first field of this step that is not filled in, with what to say about it. */
  #gap() {
    const given = new FormData(this.#form);
    const has = (name) => Boolean(given.get(name)?.trim());
    const rules = {
      consent: [["consent", has("consent"), words.consent.missing]],
      about: [
        ["reference", has("reference"), words.about.reference_missing],
        ["contact", has("contact"), words.about.contact_missing],
        ["age", asNumber(given.get("age")) <= 120, words.about.age_missing],
        ["sex", has("sex"), words.about.sex_missing],
      ],
      site: [["site", has("site"), words.site.missing]],
      symptoms: [["symptoms", given.has("symptoms"), words.symptoms.missing]],
      photos: [["photos", this.#photos.kept.length > 0, words.photos.missing]],
      review: [],
    };
    return rules[this.#name].find(([, isFilled]) => !isFilled);
  }

  async #advance() {
    const step = this.#step;
    if (!(await this.#photos.settle())) return;
    if (this.#name === "site" && !(await this.#isEarlierCaseSettled())) return this.#say(words.site.unknown);
    if (this.isSending || step !== this.#step || !this.#form.isConnected) return;
    const [name, , problem] = this.#gap() ?? [];
    if (!name) return this.#name === "review" ? this.#submit() : this.#go(step + 1);
    this.#say(problem);
    const field = this.#part(`[name="${name}"]`);
    if (field?.type === "text") field.setAttribute("aria-invalid", "true");
    field?.focus();
  }

  /** A number that matches no case of this patient's is questioned once. */
  async #isEarlierCaseSettled() {
    const { reference, follows } = Object.fromEntries(new FormData(this.#form));
    if (!follows.trim() || follows === this.#doubtedNumber) return true;
    const asked = send("/api/earlier", JSON.stringify({ reference, follows }), { "Content-Type": "application/json" });
    const { known } = await asked.catch(() => ({ known: true }));
    if (!known) this.#doubtedNumber = follows;
    return known;
  }

  #recap() {
    for (const cell of this.#form.querySelectorAll("[data-shows]")) {
      const fields = this.#form.querySelectorAll(`[name="${cell.dataset.shows}"]:is(:checked, :not([type]))`);
      const texts = [...fields].map((field) => (field.checked ? field.labels[0].textContent : field.value));
      const text = texts.join(" · ");
      // Right-to-left text would reverse the groups of a phone number.
      cell.replaceChildren(element(/\p{L}/u.test(text) ? "bdi" : "bdo", { dir: /\p{L}/u.test(text) ? "auto" : "ltr" }, text));
    }
    this.#part("#recap-photos").replaceChildren(...this.#photos.thumbnails());
  }

  /** Safe to repeat: the server makes one case of a visit, however it was edited. */
  async #submit() {
    const body = new FormData(this.#form);
    body.set("age", asNumber(body.get("age")));
    for (const { file } of this.#photos.kept) body.append("photos", file, "photo");
    this.#showSending(true);
    try {
      const receipt = await send("/api/cases", body, { "Visit-Id": this.#id });
      if (this.#form.isConnected) this.#finish(receipt);
    } catch ({ message }) {
      this.#say(message);
    } finally {
      this.#showSending(false);
    }
  }

  #showSending(isSending) {
    this.isSending = isSending;
    this.#hooks.onSending(isSending);
    if (isSending) this.#say("");
    this.#part("#next").setAttribute("aria-disabled", isSending);
    this.#part("#next").textContent = isSending ? words.review.sending : words.review.send;
  }

  #finish({ number, next_step: nextStep, message }) {
    const main = this.#main;
    this.#isDone = true;
    main.replaceChildren(copyOf("receipt"));
    main.querySelector("#number").textContent = number;
    main.querySelector("#next-step").textContent = message;
    main.querySelector("#next-step").dataset.step = nextStep;
    main.querySelector("button").addEventListener("click", this.#hooks.onFinish);
    this.#showProgress(0);
    main.querySelector("h1").focus();
  }
}
