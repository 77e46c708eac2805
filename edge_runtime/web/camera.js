// <derm-camera>: a live preview with a shutter, and a file chooser.
//
//   setup({ words, multiple, accept, keepOpen })
//     words     { start, shutter, stop, next, choose, preview, denied, missing, failed }
//               Buttons: open the camera, take the photo, close it, use the next camera, choose a
//               file. Then the preview's text alternative, and the messages for a camera that is
//               not allowed, is not there, or does not start.
//     multiple  whether several files can be chosen at once (default false)
//     accept    the chooser's filter (default "image/*")
//     keepOpen  whether the preview goes on after a photo (default false)
//   start()     opens the camera; resolves to whether it did
//   stop()      releases the camera and clears any message, as does removing the element
//   live        whether the preview is running; also the attribute `live`, for CSS
//
// Events, which bubble:
//   "photo"    once for each photo; detail is { file, source }: a File, and "camera" or "file"
//   "preview"  when the preview starts or stops; detail is { live }
//   "choosing" when the file chooser opens or closes; detail is { isOpen }

import { element } from "./dom.js";

const JPEG_QUALITY = 0.95;
// Unasked, browsers give 640×480 from the front camera.
const WANTED = { facingMode: "environment", width: { ideal: 1920 }, height: { ideal: 1440 } };
const PROBLEMS = { NotAllowedError: "denied", SecurityError: "denied", NotFoundError: "missing" };

const release = (stream) => stream?.getTracks().forEach((track) => track.stop());

function button(action, text, onClick, primary = false) {
  const classes = primary ? "derm-button derm-primary" : "derm-button";
  const node = element("button", { type: "button", class: classes, "data-action": action }, text);
  node.addEventListener("click", onClick);
  return node;
}

async function cameraIds() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  return devices.filter(({ kind }) => kind === "videoinput").map(({ deviceId }) => deviceId);
}

export class Camera extends HTMLElement {
  #words;
  #keepOpen;
  #video;
  #message;
  #buttons;
  #stream = null;
  #cameras = [];
  #chosenCamera = null;
  #turn = 0; // Lets stop() cancel a start or a shot that is still under way.

  setup({ words, multiple = false, accept = "image/*", keepOpen = false }) {
    this.stop();
    this.#words = words;
    this.#keepOpen = keepOpen;
    const chooser = element("input", { type: "file", accept, multiple, hidden: true });
    for (const name of ["click", "cancel", "change"]) {
      chooser.addEventListener(name, () => this.#announce("choosing", { isOpen: name === "click" }));
    }
    chooser.addEventListener("change", () => this.#takeFiles(chooser));
    this.#video = element("video", { playsinline: true, "aria-label": words.preview });
    this.#video.muted = true;
    this.#message = element("p", { class: "derm-problem", role: "alert" });
    this.#buttons = {
      start: button("start", words.start, () => this.start(), true),
      shutter: button("shutter", words.shutter, () => this.#shoot(), true),
      next: button("next", words.next, () => this.#useNextCamera()),
      stop: button("stop", words.stop, () => this.stop()),
      choose: button("choose", words.choose, () => chooser.click()),
    };
    const actions = element("div", { class: "derm-actions" }, ...Object.values(this.#buttons));
    this.replaceChildren(this.#video, this.#message, actions, chooser);
    this.#showLive(false);
  }

  get live() {
    return this.hasAttribute("live");
  }

  async start() {
    this.stop();
    const turn = this.#turn;
    // Browsers hide the camera from a page that is not on HTTPS or localhost.
    if (!navigator.mediaDevices) return this.#fail("missing");
    try {
      const deviceId = this.#chosenCamera ? { exact: this.#chosenCamera } : undefined;
      const stream = await navigator.mediaDevices.getUserMedia({ video: { ...WANTED, deviceId } });
      if (turn !== this.#turn) {
        release(stream);
        return false;
      }
      this.#video.srcObject = this.#stream = stream;
      stream.getVideoTracks()[0].addEventListener("ended", () => this.#fail("missing"));
      [this.#cameras] = await Promise.all([cameraIds(), this.#video.play()]);
    } catch (error) {
      return turn === this.#turn && this.#fail(PROBLEMS[error.name] ?? "failed");
    }
    if (turn === this.#turn) this.#showLive(true);
    return turn === this.#turn;
  }

  stop() {
    this.#turn++;
    if (!this.#video) return;
    release(this.#stream);
    this.#video.srcObject = this.#stream = null;
    this.#message.textContent = "";
    this.#showLive(false);
  }

  disconnectedCallback() {
    this.stop();
  }

  #fail(problem) {
    this.stop();
    this.#chosenCamera = null;
    this.#message.textContent = this.#words[problem];
    return false;
  }

  #showLive(live) {
    const { start, shutter, next, stop } = this.#buttons;
    const hadFocus = this.contains(document.activeElement);
    this.#video.hidden = shutter.hidden = stop.hidden = !live;
    next.hidden = !live || this.#cameras.length < 2;
    start.hidden = live;
    if (live === this.live) return;
    this.toggleAttribute("live", live);
    if (hadFocus) (live ? shutter : start).focus();
    this.#announce("preview", { live });
  }

  #useNextCamera() {
    const current = this.#cameras.indexOf(this.#stream.getVideoTracks()[0].getSettings().deviceId);
    this.#chosenCamera = this.#cameras[(current + 1) % this.#cameras.length];
    return this.start();
  }

  async #shoot() {
    const turn = ++this.#turn; // A double tap makes one photo.
    const { videoWidth: width, videoHeight: height } = this.#video;
    const frame = element("canvas", { width, height });
    frame.getContext("2d").drawImage(this.#video, 0, 0);
    const jpeg = await new Promise((resolve) => frame.toBlob(resolve, "image/jpeg", JPEG_QUALITY));
    if (turn !== this.#turn) return;
    if (!jpeg) return void this.#fail("failed");
    if (!this.#keepOpen) this.stop();
    const file = new File([jpeg], "camera.jpg", { type: jpeg.type });
    this.#announce("photo", { file, source: "camera" });
  }

  #takeFiles(chooser) {
    const files = [...chooser.files];
    chooser.value = ""; // Otherwise choosing the same file again does nothing.
    if (files.length && !this.#keepOpen) this.stop();
    for (const file of files) this.#announce("photo", { file, source: "file" });
  }

  #announce(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail, bubbles: true }));
  }
}

customElements.define("derm-camera", Camera);
