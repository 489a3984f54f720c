// Makes and updates nodes. A string only ever becomes a text node, so nothing is parsed as HTML.

export function element(tag, attributes, children = []) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}

// Makes the children of `shown` equal to those of `wanted`, and keeps the nodes that it can. A
// selection, the focus and a code block's scroll position then last while an answer grows.
export function update(shown, wanted) {
  const olds = [...shown.childNodes];
  const news = [...wanted.childNodes];
  news.forEach((node, index) => {
    const old = olds[index];
    if (!old) {
      shown.append(node);
    } else if (old instanceof Text && node instanceof Text && node.data.startsWith(old.data)) {
      if (node.length > old.length) old.appendData(node.data.slice(old.length));
    } else if (!old.isEqualNode(node)) {
      if (old.cloneNode().isEqualNode(node.cloneNode())) update(old, node);
      else old.replaceWith(node);
    }
  });
  for (const old of olds.slice(news.length)) old.remove();
}
