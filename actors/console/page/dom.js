// Views describe the page with `h`, and `patch` changes only what differs. Elements that stay keep
// their focus, scroll and typed text. A string is always a text node, so data is never markup.

const svgSpace = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Markup>} */
const shown = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `a.button.small`.
 * @param {Attributes} attributes One that is `false`, `null` or `undefined` is left out.
 * @param {Child[]} children
 * @returns {Markup}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return { tag, attributes: { ...attributes, class: names || null }, children: flatten(children) };
}

/**
 * @param {Child} child
 * @returns {(Markup | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  return child ? [child] : [];
}

/** @param {Markup | string | undefined} markup */
function identity(markup) {
  if (typeof markup !== "object") return "";
  const { key, class: classes } = markup.attributes;
  return `${markup.tag} ${key ?? String(classes).split(" ")[0]}`;
}

/**
 * @param {Element} element
 * @param {Attributes} before
 * @param {Attributes} after
 */
function setAttributes(element, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (name === "key" || name === "mounted") continue;
    if (name === "checked" || name === "plot" || name.startsWith("on")) {
      Reflect.set(element, name, value);
    } else if (value === before[name]) {
      continue;
    } else if (name === "value") {
      if (element !== document.activeElement) Reflect.set(element, name, value ?? "");
    } else if (value === false || value === null || value === undefined) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
}

/**
 * @param {Element} parent
 * @param {Markup | string} markup
 */
function create(parent, markup) {
  if (typeof markup === "string") return document.createTextNode("");
  const element = markup.tag === "svg" || parent instanceof SVGElement
    ? document.createElementNS(svgSpace, markup.tag)
    : document.createElement(markup.tag);
  const { mounted } = markup.attributes;
  if (mounted) queueMicrotask(() => mounted(element));
  return element;
}

/**
 * @param {ChildNode} node
 * @param {Markup | string} markup
 */
function update(node, markup) {
  if (typeof markup === "string") {
    if (node.nodeValue === markup) return;
    // Text that is being copied holds still, but a button must say what it does.
    if (!isSelected(node) || node.parentElement?.matches("button")) node.nodeValue = markup;
  } else if (node instanceof Element) {
    patch(node, markup.children);
    setAttributes(node, shown.get(node)?.attributes ?? {}, markup.attributes);
    shown.set(node, markup);
  }
}

/** @param {Node} node */
function isSelected(node) {
  const selection = node.isConnected ? getSelection() : null;
  return selection?.type === "Range" && selection.containsNode(node, true);
}

/**
 * Moving a node drops its focus and selection, so the others move around the one that has them.
 * @param {Element} parent
 * @param {ChildNode[]} nodes
 */
function arrange(parent, nodes) {
  if (nodes.every((node, index) => parent.childNodes[index] === node)) return;
  const fixed = nodes.find(isSelected)
    ?? nodes.find((node) => node.contains(document.activeElement));
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node === fixed) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Makes the children of `parent` match.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const name = identity(shown.get(node));
    if (!spare.get(name)?.push(node)) spare.set(name, [node]);
  }
  const nodes = flatten(children).map((markup) => {
    const node = spare.get(identity(markup))?.shift() ?? create(parent, markup);
    update(node, markup);
    return node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  arrange(parent, nodes);
}

/** Has the page drawn again. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}
