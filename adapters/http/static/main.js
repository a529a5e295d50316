// The frame: the key, whose memory, the tabs, the theme, and the poll that keeps the view live.

import { access, call } from "./api.js";
import { askView } from "./ask.js";
import { button, empty, failure, field, fill, h, loading, plural, refill, setOptions } from "./dom.js";
import { factsView } from "./facts.js";
import { mapView } from "./map.js";
import { recordPanel } from "./record.js";
import { sessionView } from "./session.js";

const VIEWS = { ask: askView, session: sessionView, map: mapView, facts: factsView };
const KINDS = { user: "users", thread: "threads", library: "libraries" };
const POLL_MS = 1500;
const $ = (id) => document.getElementById(id);

// A view is `{node, refresh()}`. It is made when first shown, and keeps its state until the memory changes.
const app = { overview: null, record: recordPanel($("record")) };
const others = h("div.choices");
let [views, current, locked] = [{}, "ask", false];

const nothingStored = empty(
  "This memory is empty",
  h("p", null, "Store something, and it will appear here. From another language, POST it to /v1/records."),
  h("pre", null, 'memory.add("I moved to Oslo last week.")'),
  others,
);

function choose(value) {
  const [kind] = value.split(":", 1);
  open({ [kind]: value.slice(kind.length + 1) });
}

function show(name) {
  current = name;
  for (const tab of $("tabs").children) {
    tab.setAttribute("aria-selected", tab.id === `tab-${name}`);
    tab.tabIndex = tab.id === `tab-${name}` ? 0 : -1;
  }
  $("view").setAttribute("aria-labelledby", `tab-${name}`);
  history.replaceState(null, "", `#${new URLSearchParams({ view: name, ...access.whose })}`);
  if (!app.overview || locked) return;
  if (!app.overview.statistics.records) return void fill($("view"), nothingStored);
  const view = (views[name] ??= VIEWS[name](app));
  if (!view.node.isConnected) fill($("view"), view.node);
  view.refresh();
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
  setOptions($("whose"), entries);
  $("whose").hidden = false;
  if ($("whose").value !== `${kind}:${name}`) $("whose").value = `${kind}:${name}`;
}

async function sync() {
  const whose = access.whose;
  // An agent often writes under a user or a thread other than the one being served.
  if (app.overview?.statistics.records === 0) await listMemories();
  if (app.overview && (await call("inspector/revision")).revision === app.overview?.revision) return;
  const [first, overview] = [!app.overview, await call("inspector/overview")];
  if (whose !== access.whose) return;
  app.overview = overview;
  const { records, sessions, tokens } = overview.statistics;
  $("counts").textContent = [plural(records, "record"), plural(sessions, "session"), plural(tokens, "token")].join(" · ");
  show(current);
  app.record.refresh();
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
  if (problem && !app.overview) fill($("view"), failure(problem, button("Open the served memory", () => open({}))));
  else if ($("notice").textContent !== notice) fill($("notice"), notice && h("p", { role: "alert" }, notice));
}

function open(whose) {
  [access.whose, app.overview, views, locked] = [whose, null, {}, false];
  app.record.close();
  fill($("view"), loading("Opening the memory…"));
  show(current);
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
    open(access.whose);
  };
  app.record.close();
  for (const id of ["counts", "pulse", "notice"]) fill($(id)).classList.remove("live", "offline");
  $("whose").hidden = true;
  const title = access.key ? "The server refused that key" : "This page needs the server's key";
  const advice = "Open the link that biomem serve printed, or enter BIOMEM_API_KEY. A generated key changes at each start.";
  const form = h("form.controls", { onsubmit }, field("API key", input), h("button.primary", null, "Open"));
  fill($("view"), empty(title, h("p", null, advice), form));
  input.focus();
}

/** `show` then rewrites the address without the key, so that it stays out of bookmarks and screenshots. */
function followLink() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.has("key")) access.key = given.get("key");
  if (Object.hasOwn(VIEWS, given.get("view"))) current = given.get("view");
  open(Object.fromEntries([...given].filter(([name]) => Object.hasOwn(KINDS, name))));
}

function makeTabs() {
  const names = Object.keys(VIEWS);
  const go = (name) => (show(name), $(`tab-${name}`).focus());
  const tabs = names.map((name, i) => {
    const attributes = { id: `tab-${name}`, role: "tab", "aria-controls": "view", title: `Press ${i + 1}` };
    return button(name[0].toUpperCase() + name.slice(1), () => show(name), attributes);
  });
  fill($("tabs"), tabs).addEventListener("keydown", (event) => {
    const at = names.indexOf(current);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to !== undefined) go(names.at(to % names.length));
  });
  addEventListener("keydown", (event) => {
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
addEventListener("hashchange", followLink);
makeTabs();
followTheme();
followLink();
setTimeout(poll, POLL_MS);
