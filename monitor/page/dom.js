// All content enters the page here, as text nodes. Nothing is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// fill leaves unchanged content alone, so that a selection in it survives.
export function fill(id, ...children) {
  const node = byId(id);
  const next = node.cloneNode(false);
  next.append(...children);
  if (!node.isEqualNode(next)) node.replaceChildren(...next.childNodes);
}

// say fills an element with a text, in the colour of a tone or of none.
export function say(id, text, tone) {
  fill(id, text);
  for (const name of ["good", "warn", "bad"]) byId(id).classList.toggle(name, name === tone);
}
