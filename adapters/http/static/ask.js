// Ask: the exact prompt that a question would get, and why each record is in it or not.

import { call, loader } from "./api.js";
import { button, day, empty, field, fill, h, meter, number, pairs, percent, plural } from "./dom.js";
import { refill, setOptions, swatch } from "./dom.js";

const PARTS = {
  standing: "standing instructions",
  recent: "recent turns",
  FULL: "full",
  CHUNKS: "chunks",
  SUMMARY: "summary",
  frame: "dates and speakers",
  question: "question",
  unused: "unused",
};
const SIGNALS = {
  relevance: "How like the question it is",
  surprise: "How new it was when it was stored",
  decay: "How much is left after its age",
  habituation: "Falls each time the session shows it again",
};
const DROPPED_SHOWN = 8;
// The slider is logarithmic, so that 100 and 16,000 tokens are both easy to reach.
const [LEAST, MOST, STEPS] = [20, 32000, 100];
const toBudget = (step) => Number((LEAST * (MOST / LEAST) ** (step / STEPS)).toPrecision(2));
const toStep = (budget) => (STEPS * Math.log(Math.max(budget, LEAST) / LEAST)) / Math.log(MOST / LEAST);

export function askView(app) {
  const query = h("input.question", { type: "search", placeholder: "What would the user ask?", autocomplete: "off" });
  const slider = h("input", { type: "range", min: 0, max: STEPS, "aria-label": "Budget slider" });
  const budget = h("input.budget", { type: "number", min: 0, "aria-label": "Budget in tokens" });
  const [session, now] = [h("select"), h("input", { type: "date" })];
  const whole = h("input", { type: "checkbox" });
  const result = h("div.result");
  const expanded = new Set();
  let typing;

  const load = loader(result, {
    waiting: "Recalling… The first question also loads the embedding model.",
    async request() {
      if (!query.value.trim()) return null;
      const body = { query: query.value, budget: Number(budget.value), session: session.value || null };
      return call("inspector/preview", { body: { ...body, whole: whole.checked, now: now.value || null } });
    },
    show: (found) => refill(result, found ? answer(found, { app, expanded }) : invitation()),
    remedy: ({ needed }) => needed && button(`Raise it to ${number(needed)}`, () => (setBudget(needed), load())),
  });

  function setBudget(tokens, dragged = false) {
    budget.value = tokens;
    if (!dragged) slider.value = toStep(tokens);
    slider.setAttribute("aria-valuetext", `${tokens} tokens`);
  }

  function refresh() {
    const names = app.overview.sessions.map(({ name, title }) => [name, title ?? name]).reverse();
    setOptions(session, [["", "none"], ...names]);
    whole.disabled = !session.value;
    whole.checked &&= !whole.disabled;
    load();
  }

  query.addEventListener("input", () => (clearTimeout(typing), (typing = setTimeout(load, 250))));
  slider.addEventListener("input", () => (setBudget(toBudget(slider.value), true), load()));
  budget.addEventListener("input", () => budget.value && ((slider.value = toStep(budget.value)), load()));
  for (const control of [session, now, whole]) control.addEventListener("change", refresh);
  setBudget(app.overview.budgets.context);
  if (document.activeElement === document.body) queueMicrotask(() => query.focus());

  const form = h(
    "form.controls",
    { novalidate: true, onsubmit: (event) => (event.preventDefault(), clearTimeout(typing), load()) },
    h("div.line", null, field("Question", query), h("button.primary", null, "Ask")),
    h("div.field.grow", null, h("span", null, "Budget, in tokens"), h("div.line", null, slider, budget)),
    field("Asked on", now),
    field("In session", session),
    h("label.check", { title: "With a session: its recent turns and standing instructions too" }, whole, "Whole prompt"),
  );
  return { node: h("section.ask", null, form, result), refresh };
}

const invitation = () =>
  empty(
    "Ask what your agent was asked",
    h("p", null, "You get the exact text that the model would see, and the reason for each record that is in or out."),
    h("p.small", null, "Asking here stores nothing, and moves no session's attention."),
  );

function answer(found, { app, expanded }) {
  const { candidates } = found.explanation;
  const [kept, dropped] = [false, true].map((out) => candidates.filter((c) => (c.level === "DROPPED") === out));
  const shared = { app, expanded, records: new Map(found.records) };
  return [
    division(found),
    h(
      "div.columns",
      null,
      promptCard(found),
      h(
        "div.stack",
        null,
        kept.length > 0 && card("kept", `Recalled · ${number(kept.length)}`, kept, shared),
        dropped.length > 0 && card("dropped", `Dropped · ${number(dropped.length)}`, dropped, shared),
      ),
    ),
  ];
}

function division({ division: spent, tokens, budget, explanation: why }) {
  const parts = Object.entries(PARTS)
    .map(([name, label]) => ({ name, label, size: name === "unused" ? budget - tokens : spent[name] }))
    .filter(({ size }) => size > 0);
  const colour = (name) => `var(--${name.toLowerCase()})`;
  const notes = [
    `${why.mode.toLowerCase()} mode`,
    why.search !== "none" && why.search,
    why.gate !== null && `gate ${why.gate < 0 ? "shut" : "open"} (${why.gate.toFixed(2)})`,
    why.follows_up && "follows up the last question",
  ];
  return h(
    "section.card.division",
    { "aria-label": "How the tokens divide" },
    h(
      "div.heading",
      null,
      h("p", { role: "status" }, h("strong.big", null, number(tokens)), ` of ${plural(budget, "token")}`),
      h("p.quiet", null, notes.filter(Boolean).join(" · ")),
    ),
    h("div.bar", null, parts.map((p) => h("i", { style: { width: percent(p.size / budget), background: colour(p.name) } }))),
    h("ul.legend", null, parts.map((p) => h("li", null, swatch(colour(p.name)), p.label, h("b", null, number(p.size))))),
  );
}

/** The text as it is, with its fence and date lines dimmed. */
const transcript = (text) =>
  h(
    "pre",
    null,
    text.split(/^(<\/?memory\b.*|\[\d{4}-\d\d-\d\d.*\])$/m).map((part, i) => (i % 2 ? h("span.quiet", null, part) : part)),
  );

function promptCard({ text, messages, json, explanation: why }) {
  const copy = button("Copy", async () => {
    await navigator.clipboard.writeText(json ? JSON.stringify(json, null, 2) : text);
    copy.textContent = "Copied";
  });
  const content = messages?.map((m) => h("div.message", null, h("span.tag", null, m.role), transcript(m.text)));
  const tight = why.candidates.some(({ reason }) => reason.includes("budget"));
  const advice = tight
    ? "The budget has no room for even one record. Raise it."
    : "Nothing stored bears on this, so the model gets no memory. Try other words, or another user.";
  return h(
    "section.card.prompt",
    null,
    h("div.heading", null, h("h2", null, messages ? "The prompt" : "The context"), (json || text) && navigator.clipboard && copy),
    h(
      "div.scroll",
      { tabindex: 0, role: "region", "aria-label": "The exact text", "data-key": "prompt" },
      content ?? (text ? transcript(text) : empty("Nothing is recalled", h("p", null, advice))),
    ),
  );
}

function card(kind, title, candidates, shared) {
  const list = h("ul.items");
  const all = () => kind === "kept" || shared.expanded.has(kind) || candidates.length <= DROPPED_SHOWN;
  const draw = () => fill(list, candidates.slice(0, all() ? undefined : DROPPED_SHOWN).map((c) => item(c, shared)));
  const more = button(`Show all ${number(candidates.length)}`, () => {
    shared.expanded.add(kind);
    draw().children[DROPPED_SHOWN].querySelector("summary").focus();
    more.remove();
  });
  return h(`section.card.${kind}`, null, h("div.heading", null, h("h2", null, title), !all() && more), draw());
}

function item(candidate, { app, expanded, records }) {
  const { id, level, signals } = candidate;
  const [record, key] = [records.get(id), `item:${id}`];
  const byline = [record?.speaker ?? "background", record && day(record.at), candidate.tokens && plural(candidate.tokens, "token")];
  const gauges = Object.entries(SIGNALS)
    .filter(([name]) => name in signals)
    .map(([name, title]) => h("span", { title }, name, meter(signals[name]), h("b", null, signals[name].toFixed(2))));
  const more = h("div.more");
  const ontoggle = ({ target }) => {
    expanded[target.open ? "add" : "delete"](key);
    if (target.open && !more.children.length) fill(more, particulars(candidate, record && (() => app.record.open(id))));
  };
  const summary = h(
    "summary",
    { "data-key": key },
    h(
      "span.byline",
      null,
      h(`span.tag.${level.toLowerCase()}`, null, level),
      h("b", { title: "Its score, relative to the best candidate" }, candidate.score.toFixed(2)),
      byline.filter(Boolean).join(" · "),
      candidate.reason && h("em.reason", null, candidate.reason),
    ),
    h("span.clamp", { dir: "auto" }, candidate.text),
    gauges.length > 0 && h("span.gauges", null, gauges),
  );
  return h("li", null, h("details", { open: expanded.has(key), ontoggle }, summary, more));
}

function particulars({ signals, group }, open) {
  const others = Object.entries(signals).filter(([name, value]) => value && !(name in SIGNALS));
  return [
    group && h("p.small", null, `Grouped under “${group}”`),
    pairs(others.map(([name, value]) => [name.replaceAll("_", " "), value.toFixed(2)])),
    open && button("Open the record", open),
  ];
}
