// Helpers that build the document. Names and reasons come from strangers, so all text goes in as text nodes.

/**
 * The element with this id. A page gives the kinds of its elements by adding them to `ElementsById`.
 * @template {string} Id
 * @param {Id} id
 */
export const $ = (id) => /** @type {ElementById<Id>} */ (document.getElementById(id));

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {string} className @param {...(Node | string)} children */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Sets an element's text. While that is unchanged, a selection survives and a screen reader stays silent.
 * @param {string} id
 * @param {string} text
 */
export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** @type {Map<string, string>} */
const shown = new Map();

/**
 * Whether a part of the page must be drawn again, since what it shows differs from last time.
 * @param {string} id
 * @param {unknown} content
 */
export function changed(id, content) {
  const before = shown.get(id);
  shown.set(id, JSON.stringify(content));
  return shown.get(id) !== before;
}

/**
 * Fills an element with a child for each item.
 * @template Item
 * @param {string} id
 * @param {Item[]} items
 * @param {(item: Item, index: number) => Node} make
 */
export function fill(id, items, make) {
  if (changed(id, items)) $(id).replaceChildren(...items.map(make));
}

/** One main figure, with its title and a note. @param {import("./types.js").Tile} tile */
export function tile({ id, title, value, note }) {
  const figure = element("dd", "", value);
  figure.id = id;
  figure.style.setProperty("--length", String(value.length));
  return element("div", "", element("dt", "", title), figure, element("dd", "dim", note));
}
