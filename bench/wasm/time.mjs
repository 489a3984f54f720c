// Usage: node time.mjs PACKAGE FILE TIER THREADS
// Times one file on one build, and prints what it measured as JSON.
import { readFileSync } from "node:fs";

const [folder, file, tier, count] = process.argv.slice(2);
const threads = Number(count);

// The engine optimises a function only once it has run for a while.
async function warmResults(action) {
  const results = [];
  for (const end = performance.now() + 1500; performance.now() < end || results.length < 6; ) {
    results.push(await action(results.length));
  }
  return results.slice(results.length / 2);
}

function median(numbers) {
  return numbers.sort((a, b) => a - b)[numbers.length >> 1];
}

async function medianSeconds(action) {
  const times = await warmResults(async () => {
    const start = performance.now();
    await action();
    return (performance.now() - start) / 1000;
  });
  return median(times);
}

function filled(shape) {
  const dims = shape.map((extent) => (Number.isInteger(extent) ? extent : 1));
  const length = dims.reduce((product, extent) => product * extent, 1);
  return { data: Float32Array.from({ length }, (_, index) => Math.sin(index)), shape: dims };
}

async function timePeak() {
  const { work } = (await WebAssembly.instantiate(readFileSync(file))).instance.exports;
  const step = () => work(1e6, 0.5, 1);
  return { "GFLOP/s": step() / (await medianSeconds(step)) / 1e9 };
}

async function timeGraph({ loadGraph }) {
  const { inputs, run } = await loadGraph(file, { tier, threads });
  const feed = { [inputs[0].name]: filled(inputs[0].shape) };
  return { ms: 1000 * (await medianSeconds(() => run(feed))) };
}

async function timeLanguageModel({ loadLanguageModel }) {
  const model = await loadLanguageModel(file, { tier, threads, context: 256 });
  // Sampled, since the drafts that a greedy answer accepts would flatter decoding.
  const options = { maxTokens: 17, temperature: 2, topK: 0, topP: 1, minP: 0, seed: 1 };
  // A token a word. No prompt begins like the one before, whose pages it would reuse.
  const answers = await warmResults((round) =>
    model.generate((round % 2 ? " of" : " the").repeat(64), options).whole(),
  );
  return {
    "prefill tokens/s": median(answers.map((answer) => 64 / answer.prefillSeconds)),
    "decode tokens/s": median(
      answers.map((answer) => (answer.tokens.length - 1) / answer.decodeSeconds),
    ),
  };
}

async function time() {
  if (file.endsWith(".wasm")) return timePeak();
  const idaten = await import(`${folder}/index.js`);
  return file.endsWith(".gguf") ? timeLanguageModel(idaten) : timeGraph(idaten);
}

console.log(JSON.stringify(await time()));
