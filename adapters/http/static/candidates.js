// Ask's list: what was recalled and what was dropped, each with its level, signals and reason.

import { bound } from "./address.js";
import { button, day, fill, h, marks, meter, number, pairs, plural, refill } from "./dom.js";

const SIGNALS = {
  relevance: "How like the question it is",
  surprise: "How new it was when it was stored",
  decay: "How much is left after its age",
  habituation: "Falls each time the session shows it again",
};
const PAGE = 50;

/** `onPoint` gets the text of the item under the pointer or the focus, or null. The server matches the filter's words. */
export function candidateList({ onOpen, onPoint, onFilter }) {
  const filter = h("input", { type: "search", placeholder: "Filter by words", maxlength: 500, "aria-label": "Filter the candidates" });
  const [sides, list] = [h("div.sides"), h("ul.items.scroll")];
  const expanded = new Set();
  let [found, side, limit] = [null, null, PAGE];

  function draw() {
    const records = new Map(found.records);
    const passes = new Set(found.matching);
    const matching = found.explanation.candidates.filter(({ id }) => passes.has(id));
    const lists = { Recalled: matching.filter((c) => c.level !== "DROPPED"), Dropped: matching.filter((c) => c.level === "DROPPED") };
    const shown = side ?? (lists.Recalled.length || !lists.Dropped.length ? "Recalled" : "Dropped");
    const switches = Object.entries(lists).map(([name, { length }]) => {
      const choose = () => (([side, limit, list.scrollTop] = [name, PAGE, 0]), draw());
      return button([name, " ", h("b", null, number(length))], choose, { "aria-pressed": String(name === shown), "data-key": name });
    });
    const rest = lists[shown].slice(limit);
    const more = rest.length > 0 && button(`Show more (${number(rest.length)} left)`, () => ((limit += PAGE), draw()), { "data-key": `item:${rest[0].id}` });
    const none = matching.length
      ? "None."
      : "No candidate here. If the record is stored, no search route proposed it: look for it on the Map.";
    refill(sides, switches);
    refill(
      list,
      lists[shown].slice(0, limit).map((candidate) => item(candidate, records.get(candidate.id))),
      (more || !lists[shown].length) && h("li.note.quiet", null, more || none),
    );
  }

  function item(candidate, record) {
    const { id, level, signals, tokens } = candidate;
    const byline = [record?.speaker ?? "background", record && day(record.at), tokens && plural(tokens, "token")];
    const gauges = Object.entries(SIGNALS)
      .filter(([name]) => name in signals)
      .map(([name, title]) => h("span", { title }, name, meter(signals[name]), h("b", null, signals[name].toFixed(2))));
    const [point, leave] = [() => onPoint(level === "DROPPED" ? null : candidate.text), () => onPoint(null)];
    const isShown = filter.value.toLowerCase().split(/\s+/).every((word) => candidate.text.toLowerCase().includes(word));
    const summary = h(
      "summary",
      { "data-key": `item:${id}`, onpointerenter: point, onfocus: point, onpointerleave: leave, onblur: leave },
      h(
        "span.byline",
        null,
        h(`span.tag.${level.toLowerCase()}`, null, level),
        h("b", { title: "Its score, relative to the best candidate" }, candidate.score.toFixed(2)),
        record && marks(record),
        byline.filter(Boolean).join(" · "),
        candidate.reason && h("em.reason", null, candidate.reason),
      ),
      h("span.clamp", { dir: "auto" }, candidate.text),
      record?.found && !isShown && h("span.found.small", { dir: "auto" }, "In the record: ", record.found),
      gauges.length > 0 && h("span.gauges", null, gauges),
    );
    const more = h("div.more");
    const ontoggle = ({ target }) => {
      expanded[target.open ? "add" : "delete"](id);
      if (target.open && !more.children.length) fill(more, particulars(candidate, record && (() => onOpen(id, record.scope))));
    };
    return h("li", null, h("details", { open: expanded.has(id), ontoggle }, summary, more));
  }

  bound("words", filter, () => ((side = null), onFilter()));
  return {
    node: h("section.card.candidates", { "aria-label": "Candidates" }, h("div.heading", null, sides, filter), list),
    words: () => filter.value,
    show: (next) => ((found = next), draw()),
  };
}

function particulars({ signals, group }, open) {
  const others = Object.entries(signals).filter(([name, value]) => value && !(name in SIGNALS));
  return [
    group && h("p.small", null, `Grouped under “${group}”`),
    pairs(others.map(([name, value]) => [name.replaceAll("_", " "), value.toFixed(2)])),
    open && button("Open the record", open),
  ];
}
