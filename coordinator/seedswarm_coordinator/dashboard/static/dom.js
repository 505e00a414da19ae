// Helpers that build the document. Names and reasons come from strangers, so all text goes in as text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Sets an element's text. While that is unchanged, a selection survives and a screen reader stays silent.
export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

const shown = new Map();

// Whether a part of the page must be drawn again, since what it shows differs from last time.
export function changed(id, content) {
  const before = shown.get(id);
  shown.set(id, JSON.stringify(content));
  return shown.get(id) !== before;
}

// Fills an element with a child for each item.
export function fill(id, items, make) {
  if (changed(id, items)) $(id).replaceChildren(...items.map(make));
}
