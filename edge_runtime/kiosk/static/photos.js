// The photos of one visit. Each is checked as it comes, and a poor one is asked for again.

import { element } from "/static/shared/dom.js";
import { data, fill } from "./page.js";
import { send } from "./send.js";

const words = data.words.photos;
const FORM_BYTES = 20_000; // Room for the rest of the case.

export class Photos {
  kept = [];
  #checked = Promise.resolve();
  #turnedDown = 0;
  #camera;
  #dialog;
  #list;
  #status;

  constructor(root, onProblem) {
    this.#camera = root.querySelector("derm-camera");
    this.#dialog = root.querySelector("#poor");
    this.#list = root.querySelector("#photos");
    this.#status = root.querySelector("#photo-status");
    const accept = "image/*,.heic,.dcm";
    this.#camera.setup({ words: data.words.camera, multiple: true, accept, keepOpen: true });
    this.#camera.addEventListener("photo", ({ detail }) => {
      onProblem("");
      this.#checked = this.#checked
        .then(() => this.#consider(detail.file))
        .catch(({ message }) => {
          this.#turnedDown++;
          this.#status.textContent = "";
          onProblem(detail.source === "file" ? `\u2068${detail.file.name}\u2069: ${message}` : message);
        });
    });
  }

  /** Waits for the photos that are being checked, and says whether all of them were kept. */
  async settle() {
    const before = this.#turnedDown;
    await this.#checked;
    return this.#turnedDown === before;
  }

  showCamera(isShown) {
    if (isShown) this.#camera.start();
    else this.#camera.stop();
  }

  thumbnails(isRemovable = false) {
    return this.kept.map(({ preview, isPoor }, index) => {
      const position = { position: index + 1 };
      const remove = element("button", { type: "button", "aria-label": fill(words.remove, position) }, "×");
      remove.addEventListener("click", () => {
        this.kept.splice(index, 1);
        this.#show(words.removed);
        this.#camera.querySelector("button:not([hidden])").focus();
      });
      const image = element("img", { src: preview, alt: fill(words.photo, position) });
      return element("li", {}, image, isPoor && element("span", {}, words.poor), isRemovable && remove);
    });
  }

  async #consider(chosen) {
    if (this.kept.length >= data.mostPhotos) throw new Error(fill(words.too_many, { most: data.mostPhotos }));
    const bytes = this.kept.reduce((sum, { file }) => sum + file.size, chosen.size + FORM_BYTES);
    if (bytes > data.megabytes * 1e6) throw new Error(fill(words.too_large, data));
    this.#status.textContent = words.checking;
    // A copy, so that the photo is still there if its memory card is taken out.
    const file = new Blob([await chosen.arrayBuffer()]);
    const { flags, preview } = await send("/api/check", file);
    if (!this.#dialog.isConnected) return;
    if (flags.length && !(await this.#isWantedAnyway(flags, preview))) {
      this.#turnedDown++;
      return this.#show("");
    }
    this.kept.push({ file, preview, isPoor: flags.length > 0 });
    this.#show(fill(words.added, { position: this.kept.length }));
  }

  #isWantedAnyway(flags, preview) {
    const dialog = this.#dialog;
    dialog.querySelector("img").src = preview;
    dialog.querySelector("#poor-reason").textContent = data.words.advice[flags[0]] ?? words.poor_fallback;
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "anyway")));
  }

  #show(status) {
    this.#list.replaceChildren(...this.thumbnails(true));
    this.#status.textContent = status;
  }
}
