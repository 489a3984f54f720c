// Chooses among the WebAssembly builds by what this JavaScript engine accepts.
import { IdatenError } from "./errors.js";

export const isNode = globalThis.process?.versions?.node !== undefined;

// Whether a module is valid whose one function has these instructions.
function accepts(...instructions) {
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const section = (id, ...item) => [id, item.length + 1, 1, ...item];
  const body = [0, ...instructions, 0x0b];
  const sections = [section(1, 0x60, 0, 0), section(3, 0), section(10, body.length, ...body)];
  return WebAssembly.validate(Uint8Array.from([header, ...sections].flat()));
}

const VECTOR = [0x41, 0, 0xfd, 0x0f]; // i32.const 0, i8x16.splat
const RELAXED_DOT = [0xfd, 0x92, 0x02];
const DROP = 0x1a;

// From the fastest to the slowest.
const TIERS = {
  relaxed: () => accepts(...VECTOR, ...VECTOR, ...RELAXED_DOT, DROP),
  simd128: () => accepts(...VECTOR, DROP),
  scalar: () => true,
};

export function supportedTiers() {
  return Object.keys(TIERS).filter((tier) => TIERS[tier]());
}

// Hardware threads often come two to a core, and the second one gains nothing.
async function defaultThreads() {
  const count = isNode
    ? (await import("node:os")).availableParallelism()
    : (navigator.hardwareConcurrency ?? 1);
  return Math.max(Math.min(count, 4), Math.ceil(count / 2));
}

export async function chooseBuild({ tier, threads }) {
  const tiers = supportedTiers();
  if (tier !== undefined && !tiers.includes(tier)) {
    throw new IdatenError("unsupported", `tier is ${tier}; this engine runs ${tiers.join(", ")}`);
  }
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1 && threads <= 256)) {
    throw new IdatenError("invalid-argument", `threads is ${threads}; it must be from 1 to 256`);
  }
  const canShareMemory = isNode || globalThis.crossOriginIsolated;
  return {
    tier: tier ?? tiers[0],
    threads: canShareMemory ? (threads ?? (await defaultThreads())) : 1,
  };
}
