// Pages describe what they show with `h`, and `render` changes only what differs. So an update
// keeps focus, sliders and images, and since nothing is parsed as HTML, text stays text.

const PROPERTIES = new Set(["value", "checked", "frame"]);
const described = new WeakMap();

/** Describe an element, as in `h("a.button", {href}, "Open")`. A child may be a real element. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object ? rest.shift() : {};
  const { key, class: more, ...props } = given;
  props.class = [...classes, more].flat().filter(Boolean).join(" ") || null;
  return new Description(tag || "div", selector, key, props, rest);
}

class Description {
  constructor(tag, selector, key, props, children) {
    Object.assign(this, { tag, selector, key, props, children });
  }
}

export function render(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, children);
  // Moving an element, as a change of rank does, drops its focus.
  if (focused !== document.activeElement && focused?.isConnected) {
    focused.focus({ preventScroll: true });
  }
}

const childrenByKey = new WeakMap();

function patchChildren(parent, children) {
  const before = childrenByKey.get(parent) ?? new Map();
  const after = new Map();
  const counts = new Map();
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    if (child instanceof Node) {
      after.set(child, child);
      continue;
    }
    const kind = child instanceof Description ? `${child.selector} ${child.key}` : "text";
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const key = `${kind} ${counts.get(kind)}`;
    after.set(key, (kind === "text" ? patchText : patchElement)(before.get(key), child));
  }
  for (const [key, node] of before) {
    if (!after.has(key) && node.parentNode === parent) node.remove();
  }
  let next = parent.firstChild;
  for (const node of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  childrenByKey.set(parent, after);
}

function patchText(node = document.createTextNode(""), text) {
  if (node.data !== String(text)) node.data = text;
  return node;
}

function patchElement(element, description) {
  element ??= document.createElement(description.tag);
  const old = described.get(element);
  if (old === description) return element;
  for (const name of Object.keys({ ...old?.props, ...description.props })) {
    const value = description.props[name];
    if (value === old?.props[name]) continue;
    if (name.startsWith("on") || PROPERTIES.has(name)) element[name] = value ?? null;
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  patchChildren(element, description.children);
  described.set(element, description);
  return element;
}
