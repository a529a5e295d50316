// Ask: the exact prompt that a question would get, and why each record is in it or not.

import { address, bound } from "./address.js";
import { call, loader } from "./api.js";
import { candidateList } from "./candidates.js";
import { button, empty, field, fill, h, number, percent, plural, sessionKey, sessionLabel, setOptions, swatch } from "./dom.js";

const PARTS = {
  fixed: "the app's system message and tools",
  standing: "standing instructions",
  recent: "recent turns",
  FULL: "full",
  CHUNKS: "chunks",
  SUMMARY: "summary",
  frame: "dates and speakers",
  question: "question",
  unused: "unused",
};
// The slider is logarithmic, so that 100 and 16,000 tokens are both easy to reach.
const [LEAST, MOST, STEPS] = [20, 32000, 100];
const toBudget = (step) => Number((LEAST * (MOST / LEAST) ** (step / STEPS)).toPrecision(2));
const toStep = (budget) => (STEPS * Math.log(Math.max(budget, LEAST) / LEAST)) / Math.log(MOST / LEAST);

export function askView(app) {
  const query = bound("q", h("input.question", { type: "search", placeholder: "What would the user ask?", autocomplete: "off" }), refresh);
  const slider = h("input", { type: "range", min: 0, max: STEPS, "aria-label": "Budget slider" });
  const budget = bound("budget", h("input.budget", { type: "number", min: 0, "aria-label": "Budget in tokens" }), () => (setBudget(budget.value), load()));
  const now = bound("on", h("input", { type: "date" }), refresh);
  // A context and a prompt have budgets of different sizes, so a chosen one doesn't carry over.
  const rebudget = () => (address.set({ budget: null }, { replace: true }), setBudget(""), refresh());
  const session = bound("in", h("select"), () => (whole.checked ? rebudget() : refresh()));
  const whole = bound("whole", h("input", { type: "checkbox" }), rebudget);
  const dated = h("p.quiet.small.hint", null, "Words such as “yesterday”, and decay, count from that day. The memory isn't wound back: later records are still used.");
  const result = h("div.result");
  const [spent, prompt] = [h("section.card.division", { "aria-label": "How the tokens divide" }), promptCard()];
  const candidates = candidateList({ onOpen: app.record.open, onPoint: prompt.highlight, onFilter: () => load() });
  // Null leaves it to the server, which knows the budget that the session's app last gave.
  let chosen = null;

  function show(found) {
    if (!found) return void fill(result, invitation());
    if (!result.contains(spent)) fill(result, spent, h("div.columns", null, prompt.node, candidates.node));
    if (chosen === null && document.activeElement !== budget) showBudget(found.budget);
    fill(spent, division(found));
    prompt.show(found);
    candidates.show(found);
  }

  const load = loader(result, {
    waiting: "Recalling… The first question also loads the embedding model.",
    async request() {
      if (!query.value.trim()) return null;
      const asked = app.overview?.sessions.find((each) => sessionKey(each) === session.value);
      const body = { query: query.value, budget: chosen, session: asked?.name, whole: whole.checked, words: candidates.words() };
      // A session is asked in its own scope, as its app would ask.
      return call("inspector/preview", { query: asked && { scope: asked.scope }, body: { ...body, now: now.value ? `${now.value}T23:59` : null } });
    },
    show,
    remedy: ({ needed }) => needed && button(`Raise it to ${number(needed)}`, () => (address.set({ budget: needed }), setBudget(needed), load())),
  });

  function showBudget(tokens, dragged = false) {
    if (budget.value !== String(tokens)) budget.value = tokens;
    if (!dragged) slider.value = toStep(tokens);
    slider.setAttribute("aria-valuetext", `${tokens} tokens`);
  }

  function setBudget(text, dragged = false) {
    chosen = text === "" ? null : Number(text);
    if (chosen !== null) showBudget(chosen, dragged);
  }

  function refresh() {
    const names = app.overview.sessions.map((each) => [sessionKey(each), sessionLabel(each)]).reverse();
    setOptions(session, [["", "none"], ...names], address.get("in"));
    whole.disabled = !session.value;
    whole.checked = !whole.disabled && Boolean(address.get("whole"));
    dated.hidden = !now.value;
    if (chosen === null && !result.contains(spent)) showBudget(app.overview.budgets[whole.checked ? "prompt" : "context"]);
    load();
  }

  setBudget(address.get("budget"));
  slider.addEventListener("input", () => (setBudget(toBudget(slider.value), true), load()));
  slider.addEventListener("change", () => address.set({ budget: budget.value }));
  if (document.activeElement === document.body) queueMicrotask(() => query.focus());

  const form = h(
    "form.controls",
    { novalidate: true, onsubmit: (event) => (event.preventDefault(), load()) },
    h("div.line", null, field("Question", query), h("button.primary", null, "Ask")),
    h("div.field.grow", null, h("span", null, "Budget, in tokens"), h("div.line", null, slider, budget)),
    field("Today's date", now),
    field("In session", session),
    h("label.check", { title: "With a session: its recent turns and standing instructions too" }, whole, "Whole prompt"),
    dated,
  );
  return { node: h("section.ask", null, form, result), refresh };
}

const invitation = () =>
  empty(
    "Ask what your agent was asked",
    h("p", null, "You get the exact text that the model would see, and the reason for each record that is in or out."),
    h("p.small", null, "Asking here stores nothing, and moves no session's attention."),
  );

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
  return [
    h(
      "div.heading",
      null,
      h("p", { role: "status" }, h("strong.big", null, number(tokens)), ` of ${plural(budget, "token")}`),
      h("p.quiet", null, notes.filter(Boolean).join(" · ")),
    ),
    h("div.bar", null, parts.map((p) => h("i", { style: { width: percent(p.size / budget), background: colour(p.name) } }))),
    h("ul.legend", null, parts.map((p) => h("li", null, swatch(colour(p.name)), p.label, h("b", null, number(p.size))))),
  ];
}

/** The text as it is, with its fence and date lines dimmed. */
const transcript = (text) =>
  h(
    "pre",
    null,
    text.split(/^(<\/?memory\b.*|\[\d{4}-\d\d-\d\d.*\])$/m).map((part, i) => (i % 2 ? h("span.quiet", null, part) : part)),
  );

function promptCard() {
  const title = h("h2");
  const body = h("div.scroll", { tabindex: 0, role: "region", "aria-label": "The exact text" });
  let exact = "";
  const copy = button("Copy", async () => {
    await navigator.clipboard.writeText(exact);
    copy.textContent = "Copied";
  });

  function show({ text, messages, texts, explanation: why }) {
    const before = exact;
    exact = messages ? JSON.stringify(messages, null, 2) : text;
    title.textContent = messages ? `The prompt · ${plural(messages.length, "message")}` : "The context";
    Object.assign(copy, { hidden: !exact || !navigator.clipboard, textContent: "Copy" });
    if (exact && exact === before) return;
    const advice = why.candidates.some(({ reason }) => reason.includes("budget"))
      ? "The budget has no room for even one record. Raise it."
      : "Nothing stored bears on this, so the model gets no memory. Try other words, or another user.";
    const turns = messages?.map(({ role, name }, i) =>
      h("div.message", null, h("span.tag", null, name ? `${role} · ${name}` : role), transcript(texts[i])),
    );
    fill(body, turns ?? (text ? transcript(text) : empty("Nothing is recalled", h("p", null, advice))));
    // What was recalled is in the last message.
    if (turns) body.scrollTop = turns.at(-1).offsetTop;
  }

  function highlight(text) {
    CSS.highlights?.clear();
    const pieces = text ? [...body.querySelectorAll("pre")].flatMap((pre) => [...pre.childNodes]) : [];
    const piece = pieces.findLast((node) => node.nodeValue?.includes(text));
    if (!piece || !CSS.highlights) return;
    const [range, start] = [new Range(), piece.nodeValue.indexOf(text)];
    range.setStart(piece, start);
    range.setEnd(piece, start + text.length);
    CSS.highlights.set("pointed", new Highlight(range));
    const [inner, outer] = [range.getBoundingClientRect(), body.getBoundingClientRect()];
    if (inner.top < outer.top || inner.bottom > outer.bottom) body.scrollTop += inner.top - outer.top - 48;
  }

  return { node: h("section.card.prompt", null, h("div.heading", null, title, copy), body), show, highlight };
}
