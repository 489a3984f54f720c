// The conversation, and the controls around it.

import { complete, modelName, useKey } from "./api.js";
import { element, update } from "./dom.js";
import { markdown } from "./markdown.js";

const ui = {};
for (const node of document.querySelectorAll("[id]")) ui[node.id] = node;

let model = null; // Known once the server is ready and has accepted the key.
let messages = [];
let running = null; // The AbortController of the answer under way.

function showControls() {
  ui.send.disabled = model === null || !ui.message.value.trim();
  ui.send.hidden = running !== null;
  ui.stop.hidden = running === null;
  ui.message.style.height = "auto";
  ui.message.style.height = `${ui.message.scrollHeight}px`;
}

function showError(message = "") {
  ui.error.textContent = message;
  ui.error.hidden = !message;
}

function askForKey() {
  model = null;
  ui.model.textContent = "Needs an API key";
  if (ui.key.value) showError("The server did not accept that key.");
  ui.unlock.hidden = false;
  ui.key.focus();
  ui.key.select();
}

async function connect() {
  try {
    model = await modelName();
    ui.model.textContent = model;
    ui.message.focus();
  } catch (error) {
    if (error.status === 401) {
      askForKey();
    } else {
      ui.model.textContent = error.status === 503 ? "Loading the model…" : error.message;
      setTimeout(connect, 500);
    }
  }
  showControls();
}

// Follows the end of the conversation, unless the reader has scrolled away from it.
function keepingEnd(change) {
  const { scrollHeight, scrollTop, clientHeight } = ui.scroller;
  const isAtEnd = scrollHeight - scrollTop - clientHeight < 32;
  change();
  if (isAtEnd) ui.scroller.scrollTop = ui.scroller.scrollHeight;
}

class Answer {
  node = ui.answer.content.firstElementChild.cloneNode(true);
  content = "";
  reasoning = "";
  #figures = [];
  #timer = null;
  #drawTime = 0;

  add({ choices: [choice] = [], timings }) {
    this.content += choice?.delta?.content ?? "";
    this.reasoning += choice?.delta?.reasoning_content ?? "";
    if (choice?.finish_reason === "length") this.#figures.push("Cut short: the context is full");
    if (timings) {
      const count = `${timings.predicted_n} ${timings.predicted_n === 1 ? "token" : "tokens"}`;
      this.#figures.push(count, `${timings.predicted_per_second.toFixed(1)} tokens/s`);
    }
    // A long answer is drawn less often, so that the page leaves the cores to the model.
    this.#timer ??= setTimeout(() => this.#draw(), Math.max(50, 20 * this.#drawTime));
  }

  finish(remark) {
    if (remark) this.#figures.push(remark);
    clearTimeout(this.#timer);
    this.#draw();
    this.node.removeAttribute("aria-busy");
  }

  #draw() {
    const start = performance.now();
    const part = (selector) => this.node.querySelector(selector);
    keepingEnd(() => {
      part("details").hidden = !this.reasoning;
      update(part(".reasoning"), element("div", {}, [this.reasoning]));
      update(part(".content"), markdown(this.content));
      part(".figures").textContent = this.#figures.join(" · ");
    });
    this.#timer = null;
    this.#drawTime = performance.now() - start;
  }
}

async function send(text) {
  const history = messages; // "New chat" may replace it meanwhile.
  const question = { role: "user", content: text };
  const bubble = element("article", { class: "user", "aria-label": "You", dir: "auto" }, [text]);
  const answer = new Answer();
  const { signal } = (running = new AbortController());
  ui.message.value = "";
  ui.log.append(bubble, answer.node);
  showError();
  showControls();
  ui.scroller.scrollTop = ui.scroller.scrollHeight;

  let failure = null;
  try {
    for await (const chunk of complete(model, [...history, question], signal)) answer.add(chunk);
  } catch (error) {
    failure = error;
  }
  running = null;
  answer.finish(failure && (signal.aborted ? "Stopped" : "Interrupted"));
  if (!failure || answer.content || answer.reasoning) {
    history.push(question, { role: "assistant", content: answer.content });
  } else if (history === messages) {
    // Nothing came of the message, so it goes back to be sent again.
    bubble.remove();
    answer.node.remove();
    ui.message.value = [text, ui.message.value].filter(Boolean).join("\n");
  }
  if (failure && !signal.aborted) showError(failure.message);
  if (failure?.status === 401) askForKey();
  showControls();
}

async function copy(button) {
  const code = button.closest("figure").querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that came over plain HTTP from another machine has no clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

ui.composer.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!running && !ui.send.disabled) send(ui.message.value);
  ui.message.focus();
});
ui.message.addEventListener("input", () => keepingEnd(showControls));

// Safari ends a composition before it reports the key that did so, but gives that key this code.
const isComposing = (event) => event.isComposing || event.keyCode === 229;

ui.message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
  event.preventDefault();
  ui.composer.requestSubmit();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !isComposing(event)) running?.abort();
});
ui.stop.addEventListener("click", () => {
  running?.abort();
  ui.message.focus();
});
ui.new.addEventListener("click", () => {
  running?.abort();
  messages = [];
  ui.log.replaceChildren();
  showError();
  ui.message.focus();
});
ui.unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  const key = ui.key.value.trim();
  // A header cannot carry other characters, and fetch would report that as a network error.
  if (/[^ -~]/.test(key)) return askForKey();
  useKey(key);
  ui.unlock.hidden = true;
  showError();
  connect();
});
ui.log.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
});

ui.message.focus();
connect();
