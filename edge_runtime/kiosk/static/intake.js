// The patient's screen. Nothing of a visit goes into the address, the history or any storage.

import "/static/shared/camera.js";
import { IdleWatch } from "./idle.js";
import { Keyboard } from "./keyboard.js";
import { data } from "./page.js";
import { Visit } from "./visit.js";

const main = document.querySelector("main");
const startOver = document.getElementById("start-over");
const keyboard = new Keyboard(data.words.keyboard);
let visit = null;

function clear() {
  visit?.end();
  keyboard.reset();
  idle.dismiss();
  document.getElementById("pairing").close();
  visit = new Visit(main, {
    onFinish: clear,
    // The receipt may say to speak to a nurse, so nothing may clear the screen before it comes.
    onSending: (isSending) => (startOver.disabled = isSending),
    onStep({ isFirst, takesText }) {
      startOver.hidden = isFirst;
      document.getElementById("staff").hidden = !isFirst;
      keyboard.offer(takesText);
    },
  });
}

const idle = new IdleWatch(data.idleSeconds, data.words.idle.text, {
  hasSomethingToClear: () => visit.isBegun && !visit.isSending,
  clear,
});

startOver.addEventListener("click", clear);
// A browser may keep a page that was left, and show it again on Back.
addEventListener("pagehide", clear);
clear();
