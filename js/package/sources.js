// From what a caller gives as a model to what the worker can open: {path} or {name, blob}.
import { isNode } from "./builds.js";
import { IdatenError } from "./errors.js";

function unreadable(error) {
  throw new IdatenError("io", `the model cannot be read: ${error.message}`);
}

function toUrl(source) {
  try {
    return new URL(source, globalThis.location?.href);
  } catch {
    throw new IdatenError("invalid-argument", `${source} is not a URL`);
  }
}

async function download(url, onProgress, signal) {
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) {
      const code = response.status === 404 ? "not-found" : "network";
      throw new IdatenError(code, `${url}: the server answered ${response.status}`);
    }
    // A compressed response declares the length of what was sent, not of what arrives.
    const isPlain = !response.headers.has("Content-Encoding");
    const total = (isPlain && Number(response.headers.get("Content-Length"))) || undefined;
    let loaded = 0;
    const counter = new TransformStream({
      transform(chunk, controller) {
        loaded += chunk.length;
        onProgress?.({ loaded, total: total >= loaded ? total : undefined });
        controller.enqueue(chunk);
      },
    });
    return await new Response(response.body.pipeThrough(counter)).blob();
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof IdatenError) throw error;
    throw new IdatenError("network", `${url}: ${error.cause?.message ?? error.message}`);
  }
}

export async function locate(source, { onProgress, signal }) {
  if (source instanceof Blob) {
    // Node cannot pass a worker one that stands for a file.
    const blob = isNode ? new Blob([await source.arrayBuffer().catch(unreadable)]) : source;
    return { name: source.name?.split("/").at(-1) || "model", blob };
  }
  if (source instanceof ArrayBuffer || ArrayBuffer.isView(source)) {
    return { name: "model", blob: new Blob([source]) };
  }
  if (typeof source !== "string" && !(source instanceof URL)) {
    throw new IdatenError("invalid-argument", "a model must be a path, a URL, a Blob or bytes");
  }
  if (isNode && !/^https?:/i.test(source)) {
    const { fileURLToPath } = await import("node:url");
    return { path: /^file:/i.test(source) ? fileURLToPath(source) : source };
  }
  const url = toUrl(source);
  const name = url.pathname.split("/").at(-1) || "model";
  return { name, blob: await download(url, onProgress, signal) };
}
