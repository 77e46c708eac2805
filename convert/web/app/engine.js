// One loaded graph on one backend, which has passed the self-test.

import { Problem } from "./problem.js";
import { accepts, pattern } from "./self-test.js";

const SUM_TOLERANCE = 0.05;

export class Engine {
  /** "wasm" or "webgpu", which runs the whole graph. */
  backend;
  /** Which of LiteRT's builds it is: "threaded" or "compat". */
  build;
  /** The rows and columns of a class map. */
  mapShape;
  /** What it gave for the self-test's pattern. */
  patternOutputs;
  #info;
  #worker = new Worker(new URL("engine-worker.js", import.meta.url));
  #queue = Promise.resolve();

  static async start({ graph, info }, build, backend) {
    const engine = Object.assign(new Engine(), { backend, build });
    engine.#info = info;
    try {
      engine.mapShape = await engine.#ask({ graph, build, accelerator: backend });
      engine.patternOutputs = await engine.run(pattern(info.input_size));
      if (!accepts(info.self_test, engine.patternOutputs)) throw new Problem("selfTest");
      return engine;
    } catch (error) {
      engine.close();
      throw error;
    }
  }

  async run(pixels) {
    const outputs = await this.#ask({ pixels });
    const { probabilities, checks } = outputs;
    const measures = this.#info.checks.length + Boolean(this.#info.close_ups);
    if (probabilities.length !== this.#info.labels.length || checks.length !== measures) {
      throw new Problem("modelDamaged");
    }
    // A GPU that was taken away can give zeros, which would read as no risk at all.
    const sum = probabilities.reduce((total, value) => total + value, 0);
    if (!(Math.abs(sum - 1) < SUM_TOLERANCE)) throw new Problem("engine", "the output is not valid");
    return outputs;
  }

  /** Lets the runs under way finish first. */
  close() {
    this.#queue.then(() => this.#worker.terminate());
  }

  #ask(request) {
    const send = () =>
      new Promise((resolve, reject) => {
        const fail = (detail) => reject(new Problem("engine", detail));
        this.#worker.onmessage = ({ data }) => ("error" in data ? fail(data.error) : resolve(data.result));
        this.#worker.onerror = (event) => fail(event.message);
        this.#worker.postMessage(request);
      });
    const answer = this.#queue.then(send);
    this.#queue = answer.catch(() => {});
    return answer;
  }
}
