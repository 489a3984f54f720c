// Idaten for Node and browsers. index.d.ts describes each call.
import { chooseBuild } from "./builds.js";
import { Channel } from "./channel.js";
import { IdatenError } from "./errors.js";
import { locate } from "./sources.js";
import { fromOutputs, toInputs } from "./tensors.js";

export { supportedTiers } from "./builds.js";
export { IdatenError };

function toJson(value) {
  try {
    return JSON.stringify(value, (_, item) => (item?.toWellFormed ? item.toWellFormed() : item));
  } catch (error) {
    throw new IdatenError("invalid-argument", `options must be JSON values: ${error.message}`);
  }
}

async function open(kind, source, { tier, threads, onProgress, signal }, ...settings) {
  const build = await chooseBuild({ tier, threads });
  const file = await locate(source, { onProgress, signal });
  const channel = await Channel.open();
  const abort = () => channel.close(signal.reason);
  signal?.addEventListener("abort", abort);
  try {
    signal?.throwIfAborted();
    const facts = await channel.call("load", kind, build, file, ...settings);
    return { channel, facts, common: { ...build, close: () => channel.close() } };
  } catch (error) {
    channel.close();
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

export async function loadGraph(source, options = {}) {
  const { tier, threads, onProgress, signal, ...rest } = options;
  for (const name in rest) throw new IdatenError("invalid-argument", `there is no option ${name}`);
  const { channel, facts, common } = await open("graphs", source, options);
  const run = async (inputs) =>
    fromOutputs(await channel.call("run", toInputs(facts.inputs, inputs)));
  return { ...common, ...structuredClone(facts), run };
}

class Stream {
  static #count = 0;
  #pieces;
  answer;

  constructor(channel, { signal, ...request }) {
    this.#pieces = this.#generate(channel, Stream.#count++, toJson(request), signal);
  }

  [Symbol.asyncIterator]() {
    return this.#pieces;
  }

  async whole() {
    while (!(await this.#pieces.next()).done);
    return this.answer;
  }

  async *#generate(channel, id, request, signal) {
    await channel.call("start", id, request);
    try {
      for (let text; !signal?.aborted && (text = await channel.call("next", id)); ) yield text;
    } finally {
      if (channel.isOpen) this.answer = JSON.parse(await channel.call("finish", id));
    }
  }
}

export async function loadLanguageModel(source, options = {}) {
  const { tier, threads, onProgress, signal, ...settings } = options;
  const { channel, facts, common } =
    await open("language_models", source, options, toJson(settings));
  return {
    ...common,
    ...JSON.parse(facts),
    generate: (prompt = null, more = {}) => new Stream(channel, { ...more, prompt }),
    chat: (messages = null, more = {}) => new Stream(channel, { ...more, messages }),
  };
}
