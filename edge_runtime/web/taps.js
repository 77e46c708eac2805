// One rule for every screen: a press counts only on what the person has had time to see.
//
// For a moment after a button is pressed, or a control appears or goes, the page takes no presses
// (shared.css). A press that such a change interrupts gives no click. Keys of an on-screen
// keyboard, under [data-repeats], may follow each other at any speed.

const SETTLE_MS = 450;
const CONTROLS = "a, button, input, select";
const root = document.documentElement;
let timer;
let isPressSpoiled = false;

function settle() {
  isPressSpoiled = true;
  root.dataset.settling = "";
  clearTimeout(timer);
  timer = setTimeout(() => delete root.dataset.settling, SETTLE_MS);
}

const holdsControl = (node) => node.matches?.(CONTROLS) || node.querySelector?.(CONTROLS);

function changesControls({ type, target, attributeName, oldValue, addedNodes, removedNodes }) {
  if (type === "childList") return [...addedNodes, ...removedNodes].some(holdsControl);
  return (oldValue !== null) !== target.hasAttribute(attributeName) && holdsControl(target);
}

new MutationObserver((changes) => changes.some(changesControls) && settle()).observe(root, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden", "open"],
  attributeOldValue: true,
});

let isPressed = false;
addEventListener(
  "pointerdown",
  () => {
    isPressed = true;
    isPressSpoiled = "settling" in root.dataset;
  },
  true,
);
addEventListener(
  "click",
  (event) => {
    // A keyboard's click has no press, and a label's second click belongs to its first.
    if (!isPressed || !event.detail) return;
    isPressed = false;
    if (isPressSpoiled) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else if (event.target.closest("button:not([data-repeats] *)")) settle();
  },
  true,
);
settle();
