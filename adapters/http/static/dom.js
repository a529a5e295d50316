// Elements are built from nodes and text, never from markup, so stored text can't become HTML.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const rule of Object.entries(value)) node.style.setProperty(...rule);
    else node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

/** Replace a node's children. Nested lists are flattened, and null, false and "" are left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** `h("p.quiet.small", {title: "…"}, children)` */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  return build(node, attributes, children);
}

/** Like `fill`, but an element with a `data-key` keeps the focus, so a live update doesn't lose a keyboard's place. */
export function refill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(node, children);
  if (key) (node.querySelector(`[data-key="${CSS.escape(key)}"]`) ?? node.closest("aside, main")).focus({ preventScroll: true });
}

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
// The server writes times in the memory's own zone, as the prompt does.
export const day = (time) => time?.slice(0, 10) ?? "undated";
export const minute = (time) => time.slice(0, 16).replace("T", " ");
export const percent = (share) => `${(100 * Math.max(0, Math.min(1, share))).toFixed(1)}%`;

export const field = (label, ...controls) => h("label.field", null, h("span", null, label), controls);
export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);
export const swatch = (colour) => h("i.swatch", { style: { background: colour } });
export const meter = (share) => h("span.meter", { style: { "--share": percent(share) }, "aria-hidden": "true" });
export const pairs = (entries) =>
  h("dl.pairs", null, entries.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))));

/** A record's words as a button that opens it. */
export const quote = (app, { id, scope }, key, text, byline) =>
  h(
    "button.quote",
    { type: "button", "data-key": key, onclick: () => app.record.open(id, scope) },
    byline && h("span.byline", null, byline),
    h("span.clamp", { dir: "auto" }, text),
  );

/** Tags for a record's scope, expiry and hidden state. */
export const marks = ({ scope, expires, hidden }) => [
  hidden && h("span.tag.summary", null, "hidden"),
  scope && h("span.tag.chunks", { title: "Its scope" }, scope),
  expires && h("span.tag", null, `expires ${day(expires)}`),
];

/** Two scopes may each have a session of one name. */
export const sessionKey = ({ name, scope }) => (scope ? `${name}@${scope}` : name);
export const sessionLabel = ({ name, title, scope }) => (title ?? name) + (scope ? ` (${scope})` : "");

/** Set a select's `[value, label]` options, and choose `chosen` if it is one of them. */
export function setOptions(select, entries, chosen) {
  const signature = JSON.stringify(entries);
  // Rebuilding would close a list that is open.
  if (select.signature !== signature) fill(select, entries.map(([value, label]) => h("option", { value }, label)));
  select.signature = signature;
  if (select.value !== chosen && entries.some(([value]) => value === chosen)) select.value = chosen;
}

/** Across scopes, the core reads all statements as one history. */
export const acrossScopes = ({ overview }) =>
  overview?.scope === "*" &&
  overview.scopes.length > 0 &&
  h("p.quiet", null, "All scopes are read as one here, so a statement in one can replace another's. Choose a scope to see what holds in it.");

export const empty = (title, ...advice) => h("div.state", null, h("h2", null, title), advice);
export const loading = (text) => h("div.state", { role: "status" }, h("span.spinner"), h("p", null, text));
export const failure = (error, ...actions) =>
  h("div.state.failure", { role: "alert" }, h("h2", null, "That didn't work"), h("p", null, error.message), actions);
