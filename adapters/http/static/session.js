// Session: what working memory held at each turn, and what each turn cost. Every row shares one column for each turn.

import { address, bound } from "./address.js";
import { call, loader } from "./api.js";
import { day, empty, field, fill, h, meter, number, pairs, percent, plural, refill, sessionKey, sessionLabel, setOptions, swatch } from "./dom.js";

const ROWS = 30;
const MODES = ["conversational", "analytical", "creative"];
const HOT = 0.8;

export function sessionView(app) {
  const [session, result] = [bound("session", h("select"), () => (fill(result), load())), h("div.result")];
  const chosen = () => app.overview?.sessions.find((each) => sessionKey(each) === session.value);
  const load = loader(result, {
    waiting: "Reading the session…",
    request: async () => chosen() && call("inspector/attention", { query: { session: chosen().name, scope: chosen().scope } }),
    show: (found) => {
      const scrolled = result.querySelector(".timeline")?.scrollLeft;
      refill(result, found?.attention.turns.length ? report(found, app) : noTurns(chosen()?.name));
      result.querySelector(".timeline")?.scrollTo(scrolled ?? 1e6, 0);
    },
  });

  function refresh() {
    const listed = app.overview.sessions.toReversed().sort((a, b) => b.attended - a.attended);
    const label = (s) => [sessionLabel(s), plural(s.messages, "message"), s.last && day(s.last), !s.attended && "no turns"];
    setOptions(session, listed.map((s) => [sessionKey(s), label(s).filter(Boolean).join(" · ")]), address.get("session") || session.value);
    load();
  }

  return { node: h("section.session", null, h("div.controls", null, field("Session", session)), result), refresh };
}

const noTurns = (name) =>
  empty(
    name ? "This session has passed no turn" : "This memory has no session",
    h("p", null, "Storing messages moves no attention. An agent's model call does, and so does this:"),
    h("pre", null, `memory.context(question, session=${JSON.stringify(name || "default")})`),
  );

function report({ attention, records: listed }, app) {
  const { turns } = attention;
  const records = new Map(listed);
  const [sent, whole] = ["tokens", "history_tokens"].map((name) => turns.reduce((sum, turn) => sum + turn[name], 0));
  const quote = (id, place) =>
    h(
      "button.quote",
      { type: "button", "data-key": `${place}:${id}`, title: records.get(id)?.text, onclick: () => app.record.open(id, records.get(id)?.scope) },
      h("span.oneline", null, h("span.quiet", null, `${records.get(id)?.speaker ?? "forgotten"} `), records.get(id)?.text || (records.get(id)?.hidden && "(hidden)")),
    );
  const figures = [
    ["Turns", number(turns.at(-1).number)],
    ["Mode now", turns.at(-1).mode.toLowerCase()],
    ["Tension now", attention.tension.toFixed(2)],
    [`Tokens sent in ${plural(turns.length, "turn")}`, number(sent)],
    ["With the full history", number(whole)],
  ];
  const held = attention.active.map(({ id, heat, pressure }) =>
    h("li", null, h(`span.tag.${heat.toLowerCase()}`, null, heat), meter(pressure), h("b", null, pressure.toFixed(2)), quote(id, "held")),
  );
  const asked = attention.open_questions.map((id) => h("li", null, quote(id, "open")));
  const list = (title, rows, otherwise) =>
    h("section.card", null, h("h2", null, title), rows.length ? h("ul.held", null, rows) : h("p.quiet", null, otherwise));
  return [
    h("section.card.figures", null, pairs(figures)),
    timeline(turns, quote),
    h(
      "div.columns",
      null,
      list("In mind now", held, "Nothing is warm. A question that recalls something will change that."),
      list("Open questions", asked, "No stored question is waiting to be resolved."),
    ),
  ];
}

/** The records under the most pressure, in the order in which they came to mind. */
function heatRows(turns) {
  const totals = new Map();
  for (const turn of turns) {
    for (const [id, pressure] of Object.entries(turn.pressures)) totals.set(id, (totals.get(id) ?? 0) + pressure);
  }
  const top = new Set([...totals.keys()].sort((a, b) => totals.get(b) - totals.get(a)).slice(0, ROWS));
  return { ids: [...totals.keys()].filter((id) => top.has(id)), of: totals.size };
}

function timeline(turns, quote) {
  const { ids, of } = heatRows(turns);
  const most = Math.max(1, ...turns.flatMap((turn) => [turn.tokens, turn.history_tokens]));
  const roomy = turns.length <= 24;
  const row = (name, label, cell) => h(`tr.${name}`, null, h("th", { scope: "row" }, label), turns.map(cell));
  const cell = (turn, text, style, ...marks) =>
    h("td", { title: `Turn ${turn.number}: ${text}`, "aria-label": text, style }, marks);
  const column = (name, share) => h(`i.${name}`, { style: { height: percent(share) } });
  const legend = (...entries) => h("ul.legend", null, entries.map(([colour, name]) => h("li", null, swatch(colour), name)));

  const mode = (turn) => cell(turn, turn.mode.toLowerCase(), {}, swatch(`var(--${turn.mode.toLowerCase()})`));
  const tension = (turn) => cell(turn, `tension ${turn.tension.toFixed(2)}`, {}, column("strain", turn.tension));
  const tokens = (turn) => {
    const text = `${number(turn.tokens)} tokens sent, of ${number(turn.history_tokens)} in the full history`;
    return cell(turn, text, {}, column("whole", turn.history_tokens / most), column("sent", turn.tokens / most));
  };
  const pressure = (id) => (turn) => {
    if (!Object.hasOwn(turn.pressures, id)) return h("td");
    const value = turn.pressures[id];
    const style = { "--share": percent(value > HOT ? value : value * 0.75), color: value > HOT ? "var(--on-heat)" : "" };
    return cell(turn, `pressure ${value.toFixed(2)}`, style, roomy && value.toFixed(2).replace(/^0/, ""));
  };
  const title = `Pressure${of > ids.length ? `: the top ${ids.length} of ${of} records` : ""}`;
  const note = ids.length ? "Pressure is hot above 0.8, and warm above 0.2. Each turn shows its top 8." : "These turns recalled nothing.";
  const table = h(
    "table",
    { style: { "--turns": turns.length, "--column": roomy ? "29px" : "19px" } },
    h("thead", null, row("turns", "Turn", (turn) => h("th", { scope: "col" }, turn.number))),
    h(
      "tbody",
      null,
      row("modes", ["Mode", legend(...MODES.map((name) => [`var(--${name})`, name]))], mode),
      row("tension", ["Tension", h("p.quiet.small", null, "0 to 1; open questions raise it")], tension),
      row("tokens", ["Tokens", legend(["var(--full)", "sent"], ["var(--frame)", `full history (scale to ${number(most)})`])], tokens),
      h("tr.part", null, h("th", { scope: "row" }, title), h("td", { colspan: turns.length })),
      ids.map((id) => row("heat", quote(id, "heat"), pressure(id))),
    ),
  );
  const chart = h("div.timeline", { tabindex: 0, role: "region", "aria-label": "Turns", "data-key": "turns" }, table);
  return h("section.card", null, chart, h("p.quiet.small.caption", null, "What is sent includes what is recalled, so a short session can send more than its history. ", note));
}
