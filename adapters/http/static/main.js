// The frame: the key, whose memory, the scope, the tabs, the theme, and the poll that keeps the view live.

import { address } from "./address.js";
import { access, call } from "./api.js";
import { askView } from "./ask.js";
import { button, empty, failure, field, fill, h, loading, plural, refill, setOptions } from "./dom.js";
import { factsView } from "./facts.js";
import { mapView } from "./map.js";
import { profileView } from "./profile.js";
import { recordPanel } from "./record.js";
import { recordsView } from "./records.js";
import { sessionView } from "./session.js";

const VIEWS = { ask: askView, session: sessionView, map: mapView, facts: factsView, profile: profileView, records: recordsView };
const KINDS = { user: "users", thread: "threads", library: "libraries" };
const [POLL_MS, DONE_MS] = [1500, 5000];
const $ = (id) => document.getElementById(id);

// A view is `{node, refresh()}`. It is made when first shown, and takes its state from the address.
const app = { overview: null, changed };
app.record = recordPanel($("record"), app);
const others = h("div.choices");
let [views, current, locked, saying] = [{}, "ask", false];

const nothingStored = empty(
  "This memory is empty",
  h("p", null, "Store something, and it will appear here. From another language, POST it to /v1/records."),
  h("pre", null, 'memory.add("I moved to Oslo last week.")'),
  others,
);

/** Go to another memory or scope. The view and the question stay, and what names its records and sessions goes. */
function move(to) {
  address.set({ scope: null, unscoped: null, record: null, within: null, in: null, session: null, of: null, ...to });
  open();
}

function choose(value) {
  const [kind] = value.split(":", 1);
  move({ user: null, thread: null, library: null, [kind]: value.slice(kind.length + 1) });
}

/** Say what a change did, and show its effect without waiting for the poll. */
function changed(sentence) {
  fill($("done"), sentence);
  clearTimeout(saying);
  saying = setTimeout(() => fill($("done")), DONE_MS);
  attempt(sync);
}

function show() {
  current = Object.hasOwn(VIEWS, address.get("view")) ? address.get("view") : "ask";
  for (const tab of $("tabs").children) {
    tab.setAttribute("aria-selected", tab.id === `tab-${current}`);
    tab.tabIndex = tab.id === `tab-${current}` ? 0 : -1;
  }
  $("view").setAttribute("aria-labelledby", `tab-${current}`);
  if (!app.overview || locked) return;
  if (isEmpty()) return void fill($("view"), nothingStored);
  const view = (views[current] ??= VIEWS[current](app));
  if (!view.node.isConnected) fill($("view"), view.node);
  view.refresh();
}

const isEmpty = () => app.overview?.statistics.records === 0 && app.overview.hidden === 0;

function listScopes({ scope, scopes }) {
  const chosen = scope ?? "";
  const names = [...new Set([...scopes, chosen])].filter((name) => name && name !== "*");
  setOptions($("scope"), [["*", "all scopes"], ["", "outside any scope"], ...names.map((name) => [name, `scope: ${name}`])], chosen);
  $("scope").hidden = !names.length && chosen === "*";
}

async function listMemories() {
  const names = await call("v1/users");
  if (!app.overview) return;
  const { kind, name } = app.overview.whose;
  names[KINDS[kind]] = [...new Set([name, ...names[KINDS[kind]]])].sort();
  const entries = Object.entries(KINDS).flatMap(([k, list]) => names[list].map((n) => [`${k}:${n}`, `${k}: ${n}`]));
  const offered = entries.filter(([value]) => value !== `${kind}:${name}`).slice(0, 8);
  const choices = offered.map(([value, label]) => button(label, () => choose(value), { "data-key": value }));
  refill(others, choices.length > 0 && h("p.quiet", null, "Or open one that isn't:"), choices);
  setOptions($("whose"), entries, `${kind}:${name}`);
  $("whose").hidden = false;
}

async function sync() {
  const whose = access.whose;
  // An agent often writes under a user or a thread other than the one being served.
  if (isEmpty()) await listMemories();
  if (app.overview && (await call("inspector/revision")).revision === app.overview?.revision && !access.missed) return;
  const [first, overview] = [!app.overview, await call("inspector/overview")];
  if (whose !== access.whose) return;
  [app.overview, access.missed] = [overview, false];
  const { records, sessions, tokens } = overview.statistics;
  const counts = [plural(records, "record"), overview.hidden && `${overview.hidden} hidden`, plural(sessions, "session"), plural(tokens, "token")];
  $("counts").textContent = counts.filter(Boolean).join(" · ");
  listScopes(overview);
  show();
  app.record[first ? "follow" : "refresh"]();
  if (first) await listMemories();
}

/** Run a step of the frame's, and say whether the server answered. */
async function attempt(step) {
  let problem = null;
  try {
    await step();
  } catch (error) {
    problem = error;
  }
  if (locked) return;
  const [state, notice] = problem ? ["offline", `${problem.message} This page keeps trying.`] : ["live", ""];
  if ($("pulse").className !== state) Object.assign($("pulse"), { className: state, textContent: state });
  const served = () => move({ user: null, thread: null, library: null });
  if (problem && !app.overview) fill($("view"), failure(problem, button("Open the served memory", served)));
  else if ($("notice").textContent !== notice) fill($("notice"), notice && h("p", { role: "alert" }, notice));
}

function open() {
  const named = Object.keys(KINDS).filter(address.get).map((kind) => [kind, address.get(kind)]);
  access.whose = { ...Object.fromEntries(named), scope: address.get("unscoped") ? null : address.get("scope") || "*" };
  [app.overview, views, locked] = [null, {}, false];
  app.record.follow(null);
  fill($("view"), loading("Opening the memory…"));
  show();
  if (access.key) attempt(sync);
  else askForKey();
}

function askForKey() {
  if (locked) return;
  locked = true;
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    access.key = input.value.trim();
    open();
  };
  app.record.follow(null);
  for (const id of ["counts", "pulse", "notice"]) fill($(id)).classList.remove("live", "offline");
  $("whose").hidden = $("scope").hidden = true;
  const title = access.key ? "The server refused that key" : "This page needs the server's key";
  const advice = "Open the link that biomem serve printed, or enter BIOMEM_API_KEY. A generated key changes at each start.";
  const form = h("form.controls", { onsubmit }, field("API key", input), h("button.primary", null, "Open"));
  fill($("view"), empty(title, h("p", null, advice), form));
  input.focus();
}

/** A link was opened, or Back or Forward was pressed. */
function followLink({ oldURL, newURL } = {}) {
  // What was being confirmed may be another memory's.
  document.querySelector("dialog")?.close();
  if (address.get("key")) access.key = address.get("key");
  // The key stays out of bookmarks and screenshots.
  address.set({ key: null }, { replace: true });
  const state = (url) => String([...new URLSearchParams(new URL(url).hash.slice(1))].filter(([name]) => !["view", "record", "within"].includes(name)));
  if (!app.overview || locked || state(oldURL) !== state(newURL)) return open();
  show();
  app.record.follow();
}

function makeTabs() {
  const names = Object.keys(VIEWS);
  function go(name) {
    // On a phone, the record would cover the view.
    const covers = $("record").offsetWidth >= $("view").offsetWidth;
    address.set({ view: name, ...(covers && { record: null, within: null }) });
    if (covers) app.record.follow();
    show();
    $(`tab-${name}`).focus();
  }
  const tabs = names.map((name, i) => {
    const attributes = { id: `tab-${name}`, role: "tab", "aria-controls": "view", title: `Press ${i + 1}` };
    return button(name[0].toUpperCase() + name.slice(1), () => go(name), attributes);
  });
  fill($("tabs"), tabs).addEventListener("keydown", (event) => {
    const at = names.indexOf(current);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to !== undefined) go(names.at(to % names.length));
  });
  addEventListener("keydown", (event) => {
    if (document.querySelector("dialog")) return;
    if (event.key === "Escape") return app.record.close();
    if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (names[event.key - 1]) go(names[event.key - 1]);
    if (event.key === "/") {
      event.preventDefault();
      $("view").querySelector("input[type=search]")?.select();
    }
  });
}

function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const preferred = () => (system.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("biomem-theme") ?? preferred();
    views.map?.repaint();
  };
  $("theme").addEventListener("click", () => {
    const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    if (other === preferred()) localStorage.removeItem("biomem-theme");
    else localStorage.setItem("biomem-theme", other);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}

async function poll() {
  if (!locked && !document.hidden) await attempt(sync);
  setTimeout(poll, POLL_MS);
}

access.onRefused = askForKey;
$("whose").addEventListener("focus", () => app.overview && attempt(listMemories));
$("whose").addEventListener("change", ({ target }) => choose(target.value));
$("scope").addEventListener("change", ({ target: { value } }) => {
  // A request that names nobody stays in the served memory's scope.
  const named = app.overview && { [app.overview.whose.kind]: app.overview.whose.name };
  move({ ...named, scope: value !== "*" && value, unscoped: !value && 1 });
});
addEventListener("hashchange", followLink);
makeTabs();
followTheme();
followLink();
setTimeout(poll, POLL_MS);
