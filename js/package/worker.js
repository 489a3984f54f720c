// Holds one model in one instance of a module. The engine blocks while it works and while it waits
// for its threads, which a page's own thread may not do.
import { isNode } from "./builds.js";
import { IdatenError, unwrap } from "./errors.js";

const MOUNT = "/idaten-files";
let model;

// The model's path in the module's file system.
async function mount({ FS }, { path, name, blob }, needsMapping) {
  FS.mkdir(MOUNT);
  if (path !== undefined) {
    const { parse, resolve, sep } = await import("node:path");
    const whole = resolve(path);
    const { root } = parse(whole);
    // An absolute link would lead out of the mount.
    const { node_ops: operations } = FS.filesystems.NODEFS;
    const { readlink } = operations;
    operations.readlink = (link) => readlink(link).replace(/^\//, `${MOUNT}/`);
    FS.mount(FS.filesystems.NODEFS, { root }, MOUNT);
    return `${MOUNT}/${whole.slice(root.length).replaceAll(sep, "/")}`;
  }
  if (isNode || needsMapping) {
    FS.writeFile(`${MOUNT}/${name}`, new Uint8Array(await blob.arrayBuffer()), { canOwn: true });
  } else {
    // It is read piece by piece, so it is never in memory beside its packed weights.
    FS.mount(FS.filesystems.WORKERFS, { blobs: [{ name, data: blob }] }, MOUNT);
  }
  return `${MOUNT}/${name}`;
}

async function load(kind, { tier, threads }, source, ...settings) {
  const name = `${kind}-${tier}${threads > 1 ? "-threads" : ""}`;
  const { default: instantiate } = await import(`./wasm/${name}.js`);
  const module = await instantiate({ helpers: threads - 1 });
  const path = await mount(module, source, kind === "graphs");
  model = new module.Model();
  const outcome = model.load(path, threads, ...settings);
  outcome.message &&= outcome.message.replaceAll(source.path ? MOUNT : `${MOUNT}/`, "");
  return outcome;
}

async function answer({ method, values }) {
  try {
    return { value: unwrap(await (method === "load" ? load(...values) : model[method](...values))) };
  } catch (error) {
    const code = error instanceof IdatenError ? error.code : "internal";
    return { code, message: error.message ?? JSON.stringify(error) };
  }
}

const port = isNode ? (await import("node:worker_threads")).parentPort : globalThis;
port.onmessage = async ({ data }) => port.postMessage(await answer(data));
