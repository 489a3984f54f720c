// Calls into a worker, as promises.
import { isNode } from "./builds.js";
import { IdatenError } from "./errors.js";

export class Channel {
  #worker;
  #waiting = []; // The worker answers in order.
  #failure;

  static async open() {
    const channel = new Channel();
    const receive = (reply) => channel.#receive(reply);
    const crash = ({ message = "it could not be started" }) =>
      channel.close(new IdatenError("internal", `the worker failed: ${message}`));
    if (isNode) {
      const { Worker } = await import("node:worker_threads");
      // Options such as --input-type are for the main script alone.
      const options = { execArgv: [] };
      channel.#worker = new Worker(new URL("./worker.js", import.meta.url), options);
      channel.#worker.on("message", receive).on("error", crash);
    } else {
      channel.#worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
      channel.#worker.onmessage = ({ data }) => receive(data);
      channel.#worker.onerror = crash;
    }
    return channel;
  }

  get isOpen() {
    return !this.#failure;
  }

  call(method, ...values) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#worker.postMessage({ method, values });
      this.#waiting.push({ resolve, reject });
      this.#worker.ref?.();
    });
  }

  close(failure = new IdatenError("invalid-argument", "the model has been closed")) {
    this.#failure ??= failure;
    this.#worker.terminate();
    for (const { reject } of this.#waiting.splice(0)) reject(this.#failure);
  }

  #receive({ value, code, message }) {
    if (this.#failure) return;
    const { resolve, reject } = this.#waiting.shift();
    // An idle model does not keep Node from exiting.
    if (this.#waiting.length === 0) this.#worker.unref?.();
    if (code) reject(new IdatenError(code, message));
    else resolve(value);
  }
}
