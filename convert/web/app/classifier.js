// Photo in, answer out.

import { Engine } from "./engine.js";
import { placed } from "./framing.js";
import { tryGpu } from "./gpu-trial.js";
import { supportsFeature } from "./litert/core.js";
import { readModel } from "./model-file.js";
import { prepare } from "./photo.js";
import { Problem } from "./problem.js";
import { flagsFor, photoTypeFor, verdict, withPrior } from "./verdict.js";

async function download(url) {
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`status ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (error) {
    throw new Problem("download", error.message);
  }
}

async function startOnCpu(model) {
  const plain = () => Engine.start(model, "compat", "wasm");
  const hasThreads = globalThis.crossOriginIsolated && (await supportsFeature("relaxedSimd"));
  return hasThreads ? Engine.start(model, "threaded", "wasm").catch(plain) : plain();
}

/** For each label, the rows of its class map over the whole photo. */
function classMaps(labels, values, [rows, columns], box) {
  const gridOf = (label) =>
    Array.from({ length: rows }, (_, row) =>
      Array.from({ length: columns }, (_, column) => values[(row * columns + column) * labels.length + label]),
    );
  return Object.fromEntries(labels.map((label, at) => [label, placed(gridOf(at), box)]));
}

/** Fires "backend" when `gpuStatus` changes. */
export class Classifier extends EventTarget {
  /** "untried", "used", or why WebGPU is not used. */
  gpuStatus = "untried";
  #model;
  #engine;

  /** Starts on the CPU, so that no GPU can hold up the first answer. */
  static async load(url) {
    const classifier = new Classifier();
    classifier.#model = await readModel(await download(url));
    await classifier.#useCpu();
    return classifier;
  }

  get info() {
    return this.#model.info;
  }

  async considerGpu() {
    const cpu = await this.#engine;
    const { gpu, reason } = await tryGpu(this.#model, cpu);
    if (gpu) {
      this.#engine = gpu;
      cpu.close();
    }
    this.#report(reason ?? "used");
  }

  /** The verdict, what ran, the class maps and the upright photo. Throws a `Problem`. */
  async predict(file) {
    const { info } = this;
    const { pixels, box, shortSide, upright } = await prepare(file, info.input_size, info.framing);
    const { engine, outputs } = await this.#run(pixels);
    // FM3's and FM4's own maps are not maps of the photo.
    const isMapped = info.has_maps && !info.maps_from_companion;
    const evidence = isMapped ? outputs.class_maps : outputs.class_maps.map(() => 0);
    const flags = flagsFor(info, outputs.checks, shortSide);
    return {
      ...verdict(info, withPrior(info, outputs.probabilities), flags, photoTypeFor(info, outputs.checks)),
      backend: engine.backend,
      build: engine.build,
      class_maps: classMaps(info.labels, evidence, engine.mapShape, box),
      upright,
    };
  }

  async #run(pixels) {
    const engine = await this.#engine;
    try {
      return { engine, outputs: await engine.run(pixels) };
    } catch (error) {
      if (engine.backend === "wasm") throw error;
      // Android may take the GPU from an app that is in the background.
      if (this.#engine === engine) {
        engine.close();
        this.#useCpu();
        this.#report("failed");
      }
      return this.#run(pixels);
    }
  }

  #useCpu() {
    return (this.#engine = startOnCpu(this.#model));
  }

  #report(gpuStatus) {
    this.gpuStatus = gpuStatus;
    this.dispatchEvent(new Event("backend"));
  }
}
