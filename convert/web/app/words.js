// What the scripts say. The rest of the wording is in index.html and constants.js.

export const WORDS = {
  status: {
    starting: "Getting the model ready… The first start downloads it.",
    working: "Looking at the photo…",
  },
  camera: {
    start: "Use the camera",
    shutter: "Take the photo",
    stop: "Cancel",
    next: "Next camera",
    choose: "Choose a photo",
    preview: "Live view from the camera",
    denied: "The camera is blocked. Allow it in this site's settings, or choose a photo.",
    missing: "No camera is available. Choose a photo instead.",
    failed: "The camera did not start. Close other apps that use it, or choose a photo.",
  },
  // By the kinds of photo that the model answers.
  equipment: {
    dermoscopy: "Put a dermatoscope on the camera and switch on its light.",
    close_up: "Find good light.",
    "dermoscopy,close_up": "Use a dermatoscope if you have one. Otherwise find good light for a plain close-up.",
  },
  photoTypes: {
    dermoscopy: "Judged as dermoscopy.",
    close_up: "Judged as a close-up, which shows less than dermoscopy does.",
  },
  triage: {
    urgent: {
      name: "Urgent",
      step: "A clinician should see this lesion as soon as possible.",
    },
    review: {
      name: "Review",
      step: "A clinician should look at this lesion soon.",
    },
    routine: {
      name: "Routine",
      step:
        "This is not an all-clear: the model misses some cancers. A clinician should still look " +
        "at this lesion, and soon if it grows, changes or bleeds.",
    },
    unassessable: {
      name: "Cannot be assessed",
      step: "This says nothing about the lesion. If no better photo can be taken, a clinician should look at it soon.",
    },
  },
  downloading: (percent) => `Downloading the app and its model: ${percent}`,
  wrongFile: (file) =>
    `The app cannot be stored or updated, since the site's ${file} is missing or has been changed. ` +
    "If this stays, whoever runs the site should upload it again.",
  risk: (percent) => `The model's estimate that it is malignant: ${percent}`,
  photoAlone: (level, diagnosis, percent) => `The photo alone gives “${level}”, and ${diagnosis} first at ${percent}.`,
  differential: { candidate: "shortlist" },
  heat: {
    photo: "The photo that was assessed",
    opacity: "Overlay",
    low: "less",
    legend: "evidence",
    high: "more",
    noMap: "The model gives no map for this diagnosis.",
  },
  ran: (model, backend, milliseconds) => `${model} on ${backend}, ${Math.round(milliseconds)} ms`,
  backends: { wasm: "the CPU (WebAssembly)", webgpu: "the GPU (WebGPU)" },
  gpu: {
    untried: "Being tried. Until then the CPU is used.",
    used: "Used: it passed the self-test and is faster than the CPU.",
    absent: "Not used: this browser offers no WebGPU.",
    failed: "Not used: it could not run the whole model.",
    wrong: "Not used: it failed the self-test.",
    slower: "Not used: it is slower than the CPU.",
  },
  offline: {
    ready: "Works offline. Photos never leave this phone.",
    insecure: "Offline use and the camera need an HTTPS address. Photos never leave this phone.",
    failed: "Not stored for offline use; reload to try again. Photos never leave this phone.",
  },
  accuracy: (accuracy, balanced, images) =>
    `${accuracy} right, and ${balanced} with each class weighed equally, on ${images} validation ` +
    "photos. Expect less with other cameras and other skin.",
  unmeasured: "Not measured.",
  problems: {
    unreadable:
      "This browser cannot read the file. Use a JPEG, PNG or WebP photo; " +
      "if the camera saves HEIC, set it to JPEG.",
    damaged: "The photo is cut short or damaged. Take it again or choose another.",
    tooLarge: "The photo is too large. Take it at a lower resolution, as a JPEG.",
    download: "The model could not be downloaded. Check the connection and reload.",
    modelDamaged: "The model file is damaged. Whoever runs this site should write it again.",
    modelTooNew: "The model file is too new for this app. Whoever runs this site should write it again.",
    selfTest: "The model fails its self-test in this browser, so it will give no answers.",
    engine: "The model cannot run. Connect to a network, update the browser, close other tabs and reload.",
  },
};
