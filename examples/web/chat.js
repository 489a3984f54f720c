// A conversation with a language model, whose answers appear as they are made.
import { loadLanguageModel } from "./idaten/index.js";
import { offered, Panel } from "./panel.js";

const section = document.querySelector("#chat");
const [log, form, text, send, stop] = section.querySelectorAll("#messages, form, form > *");
const messages = [];

function addBubble(role, content) {
  const bubble = log.appendChild(document.createElement("p"));
  bubble.className = role;
  bubble.textContent = content;
  return bubble;
}

const panel = new Panel(section, loadLanguageModel, offered.chat, () =>
  queueMicrotask(() => {
    text.disabled = send.disabled = !panel.model;
    messages.length = 0;
    log.replaceChildren();
  }));

form.onsubmit = async (event) => {
  event.preventDefault();
  if (send.hidden) return;
  const question = { role: "user", content: text.value };
  const bubbles = [addBubble("user", question.content), addBubble("assistant", "")];
  const stopper = new AbortController();
  stop.onclick = () => stopper.abort();
  [text.value, send.hidden, stop.hidden] = ["", true, false];
  const { model } = panel;
  try {
    const stream = model.chat([...messages, question], { signal: stopper.signal });
    for await (const piece of stream) {
      bubbles[1].append(piece);
      log.scrollTop = log.scrollHeight;
    }
    const { text: content, tokens, decodeSeconds } = stream.answer;
    messages.push(question, { role: "assistant", content });
    if (decodeSeconds) panel.report(`${((tokens.length - 1) / decodeSeconds).toFixed(1)} tokens/s.`);
  } catch (error) {
    for (const bubble of bubbles) bubble.remove();
    text.value ||= question.content;
    if (model === panel.model) panel.report(error.message, true);
  }
  [send.hidden, stop.hidden] = [false, true];
};
