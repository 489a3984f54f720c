// The part of Markdown that models write. The rest, HTML and images included, stays text.

import { element } from "./dom.js";

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,}) *(\S*)/;
const HEADING = /^(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[-:| ]+$/;
// Each span has a bounded length, so that unclosed marks do not cost quadratic time.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[*_`|#])/,
    /(?<!`)(?<ticks>`{1,3})(?<code>[^`].{0,2000}?)\k<ticks>(?!`)/,
    /\*\*(?<strong>\S.{0,2000}?)(?<!\s)\*\*(?!\*)/,
    /(?<![\w*])(?<mark>[*_])(?<slanted>[^\s*_][^*_\n]{0,2000})(?<!\s)\k<mark>(?![\w*])/,
    /\[(?<label>[^[\]\n]{1,500})\]\((?<address>https?:\/\/(?:[^\s()]|\([^\s()]*\)){1,2000})\)/,
  ].map((part) => part.source).join("|"),
  "g",
);
const DEEPEST = 16;

function span({ escaped, code, strong, slanted, label, address }) {
  if (code) return element("code", {}, [code]);
  if (strong) return element("strong", {}, spans(strong));
  if (slanted) return element("em", {}, spans(slanted));
  if (!label) return escaped;
  const link = { href: address, title: address, target: "_blank", rel: "noopener noreferrer" };
  return element("a", link, spans(label));
}

function spans(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    nodes.push(text.slice(end, match.index), span(match.groups));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function unindented(line, width) {
  return line.slice(Math.min(width, line.search(/[^ ]|$/)));
}

// The functions below take `lines` as a stack, with the next line last.
function takeWhile(lines, belongs) {
  const taken = [];
  while (lines.length > 0 && belongs(lines.at(-1))) taken.push(lines.pop());
  return taken;
}

function codeBlock(lines) {
  const [, indent, fence, language] = FENCE.exec(lines.pop());
  const closing = new RegExp(`^ {0,${indent.length + 3}}${fence[0]}{${fence.length},} *$`);
  const code = takeWhile(lines, (line) => !closing.test(line));
  lines.pop();
  const text = code.map((line) => unindented(line, indent.length)).join("\n");
  const copy = element("button", { type: "button", class: "copy" }, ["Copy"]);
  return element("figure", {}, [
    element("figcaption", {}, [element("span", {}, [language]), copy]),
    element("pre", { tabindex: 0 }, [element("code", {}, [text])]),
  ]);
}

function list(lines, depth) {
  const start = ITEM.exec(lines.at(-1))[1];
  const items = [];
  for (let item; (item = ITEM.exec(lines.at(-1) ?? "")) && !item[1] === !start; ) {
    const first = lines.pop().slice(item[0].length);
    const indent = item[0].search(/\S/);
    const rest = takeWhile(lines, (line) => !line.trim() || line.search(/\S/) > indent);
    const body = [first, ...rest.map((line) => unindented(line, item[0].length))];
    items.push(element("li", {}, blocks(body, depth + 1)));
  }
  return start ? element("ol", { start }, items) : element("ul", {}, items);
}

function table(lines) {
  const row = (tag, line) => {
    const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    return element("tr", {}, cells.map((cell) => element(tag, {}, spans(cell.trim()))));
  };
  const [head, , ...body] = takeWhile(lines, (line) => line.includes("|"));
  return element("table", {}, [row("th", head), ...body.map((line) => row("td", line))]);
}

function startsTable(lines) {
  return lines.at(-1).includes("|") && TABLE_RULE.test(lines.at(-2) ?? "");
}

function block(lines, depth) {
  const line = lines.at(-1);
  if (FENCE.test(line)) return codeBlock(lines);
  if (startsTable(lines)) return table(lines);
  if (RULE.test(line)) {
    lines.pop();
    return element("hr", {});
  }
  if (HEADING.test(line)) {
    const [, marks, title] = HEADING.exec(lines.pop());
    return element(`h${Math.min(marks.length + 1, 6)}`, { dir: "auto" }, spans(title));
  }
  if (depth < DEEPEST && ITEM.test(line)) return list(lines, depth);
  if (depth < DEEPEST && QUOTE.test(line)) {
    const quoted = takeWhile(lines, (next) => QUOTE.test(next));
    const body = quoted.map((next) => next.replace(QUOTE, ""));
    return element("blockquote", {}, blocks(body, depth + 1));
  }
  const continues = (next) =>
    next.trim() &&
    !startsTable(lines) &&
    ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(next));
  const text = [lines.pop(), ...takeWhile(lines, continues)].join("\n");
  return element("p", { dir: "auto" }, spans(text));
}

function blocks(source, depth) {
  const lines = [...source].reverse();
  const nodes = [];
  while (lines.length > 0) {
    if (lines.at(-1).trim()) nodes.push(block(lines, depth));
    else lines.pop();
  }
  return nodes;
}

export function markdown(text) {
  return element("div", {}, blocks(text.split(/\r?\n/), 0));
}
