// The calls that the page makes to the server.

export class ServerError extends Error {
  // The status is 0 where there was no reply, or the reply had begun well.
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

let apiKey = "";

export function useKey(key) {
  apiKey = key;
}

async function call(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new ServerError("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered ${response.status}.`;
  throw new ServerError(message, response.status);
}

export async function modelName() {
  return (await (await call("v1/models")).json()).data[0].id;
}

// Yields the chunks of a chat completion.
export async function* complete(model, messages, signal) {
  const request = { model, messages, stream: true, stream_options: { include_usage: true } };
  const response = await call("v1/chat/completions", {
    method: "POST",
    body: JSON.stringify(request),
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let partial = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new ServerError("The connection closed before the answer was complete.");
    const lines = (partial + value).split("\n");
    partial = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ServerError(chunk.error.message);
      yield chunk;
    }
  }
}
