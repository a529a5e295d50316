// Facts: what is true now, what it replaced, and the words that it was read from.

import { bound } from "./address.js";
import { call, loader } from "./api.js";
import { acrossScopes, button, day, empty, field, h, marks, meter, number, quote, refill } from "./dom.js";

const PAGE = 100;
const VALUES_SHOWN = 6;

export function factsView(app) {
  const search = h("input", { type: "search", placeholder: "A person, a predicate or a value", maxlength: 500 });
  const [replaced, result] = [h("input", { type: "checkbox" }), h("div.result")];
  const expanded = new Set();
  let limit = PAGE;

  function show(found) {
    const subjects = Map.groupBy(found.groups, (group) => group.subject);
    const shared = { app, expanded, redraw: () => show(found) };
    const rest = found.matching - found.groups.length;
    const cards = [
      found.instructions.length > 0 && instructions(found.instructions, app),
      ...[...subjects].map(([subject, groups]) => subjectCard(subject, groups, shared)),
      rest > 0 && button(`Show more (${number(rest)} left)`, () => ((limit += PAGE), load())),
    ];
    refill(result, cards.some(Boolean) ? [acrossScopes(app), cards] : nothing(found.total > 0));
  }

  const load = loader(result, {
    waiting: "Reading the facts…",
    request: () => call("inspector/beliefs", { query: { search: search.value, replaced: replaced.checked, limit } }),
    show,
  });
  bound("about", search, load);
  bound("changed", replaced, load);
  const controls = h("div.controls", null, field("Filter", search), h("label.check", null, replaced, "Only what changed"));
  return { node: h("section.facts", null, controls, result), refresh: load };
}

const nothing = (filtered) =>
  filtered
    ? empty("No fact matches", h("p", null, "Clear the filter, or untick “Only what changed”."))
    : empty("No facts yet", h("p", null, "They are read from plain statements. Store one, such as “I live in Oslo.”"));

/** The sentence that ended a value or a rule. */
const ending = (app, by, key, how) => by && quote(app, by, `end:${key}`, by.text, `${how} · ${day(by.at)}`);

function instructions(rules, app) {
  const row = ({ kind, said, ended_by }, i) => {
    const byline = [h("span.tag", null, kind), marks(said), day(said.at)];
    const words = quote(app, said, `rule:${i}`, ended_by ? h("s", null, said.text) : said.text, byline);
    return h("li", null, words, ending(app, ended_by, `rule:${i}`, "ended by"));
  };
  return h("section.card", null, h("h2", null, "Standing instructions and preferences"), h("ul.rows.rules", null, rules.toSorted((a, b) => a.kind.localeCompare(b.kind)).map(row)));
}

function subjectCard(subject, groups, shared) {
  const head = ["Predicate", "Value", "When", "Confidence", "Read from"].map((name) => h("th", { scope: "col" }, name));
  const table = h("table", null, h("thead", null, h("tr", null, head)), groups.map((group) => predicateRows(group, shared)));
  return h("section.card", null, h("h2", null, subject), h("div.wide", null, table));
}

function predicateRows({ subject, predicate, facts }, { app, expanded, redraw }) {
  const key = JSON.stringify([subject, predicate]);
  const ordered = facts.toSorted((a, b) => b.current - a.current || (b.since ?? "").localeCompare(a.since ?? ""));
  const shown = expanded.has(key) ? ordered : ordered.slice(0, VALUES_SHOWN);
  const rows = shown.map((fact, i) => {
    const state = fact.replaced ? "replaced" : "ended";
    return h(
      fact.current ? "tr" : "tr.past",
      null,
      i === 0 && h("th", { scope: "rowgroup", rowspan: shown.length }, predicate.replaceAll("_", " ")),
      h("td", { dir: "auto" }, fact.current ? h("strong", null, fact.object) : [h("s", null, fact.object), h("span.tag", null, state)], marks(fact.said)),
      h("td.quiet.when", null, span(fact)),
      h("td.when", { title: `Veracity ${fact.veracity}; records: ${fact.records}` }, meter(fact.confidence), fact.confidence.toFixed(2)),
      h("td.source", null, quote(app, fact.said, `${key}:${i}`, fact.said.text), ending(app, fact.ended_by, `${key}:${i}`, `${state} by`)),
    );
  });
  const more = button(`Show all ${facts.length}`, () => (expanded.add(key), redraw()), { "data-key": `${key}:${VALUES_SHOWN}` });
  return h("tbody", null, rows, shown.length < facts.length && h("tr", null, h("td"), h("td", { colspan: 4 }, more)));
}

function span({ since, until }) {
  if (since && until) return `${day(since)} to ${day(until)}`;
  return since ? `since ${day(since)}` : until ? `until ${day(until)}` : "undated";
}
