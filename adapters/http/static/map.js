// Map: the records in two dimensions, with filters. `plot.js` draws them.

import { address, bound } from "./address.js";
import { call, loader } from "./api.js";
import { button, day, empty, field, fill, h, number, plural, refill, setOptions, swatch } from "./dom.js";
import { makePlot } from "./plot.js";

// Each type keeps its colour from store to store. The commonest ones get the quietest.
const TYPES = {
  context: "#8d99ab", observation: "#b39b7d", fact: "#3b82e6", event: "#e8892b", preference: "#dd5fa5",
  relationship: "#9468e0", goal: "#25a55f", decision: "#14a9b8", commitment: "#c4a800", instruction: "#5b57d9",
  learning: "#83b32c", error: "#e04545", artifact: "#a85f3a",
};
const RAMP = [[62, 110, 214], [34, 168, 170], [140, 184, 60], [240, 160, 30], [226, 68, 68]];
const UNKNOWN = "#8d99ab";
const FOUND = 30;
const EXAMPLES = ["last week", "yesterday", "last 30 days", "May 2024", "since March", "before 2024"];

function ramp(share) {
  const place = Math.max(0, Math.min(0.999, share)) * (RAMP.length - 1);
  const [from, to] = RAMP.slice(Math.floor(place));
  return `rgb(${from.map((value, i) => Math.round(value + (to[i] - value) * (place % 1)))})`;
}

/** A colour for each point, and the ends of the scale if there is one. */
function colouring(map, by) {
  if (by === "type") return { colours: map.type.map((type) => TYPES[type] ?? UNKNOWN) };
  const values = by === "time" ? map.at : map.surprise;
  const known = values.filter((value) => value !== null).sort((a, b) => a - b);
  // One stray value would otherwise leave all the rest in one colour.
  const [low, high] = [0.02, 0.98].map((share) => known[Math.round(share * (known.length - 1))]);
  return {
    colours: values.map((value) => (value === null ? UNKNOWN : ramp(high > low ? (value - low) / (high - low) : 0.5))),
    ends: known.length > 0 && [low, high].map((value) => (by === "time" ? map.day[map.at.indexOf(value)] : value.toFixed(2))),
  };
}

export function mapView(app) {
  const by = bound("colour", h("select"), paint);
  const [role, session] = ["role", "of"].map((name) => bound(name, h("select"), () => load()));
  const when = bound("when", h("input", { type: "text", placeholder: EXAMPLES[0], size: 17, list: "whens" }), () => load());
  const examples = h("datalist", { id: "whens" }, EXAMPLES.map((value) => h("option", { value })));
  const search = bound("find", h("input", { type: "search", placeholder: "Light up what a search finds" }), () => load());
  const [legend, status, result] = [h("div.legend"), h("p.quiet.small", { role: "status" }), h("div.result")];
  const types = new Set(address.get("types").split(",").filter(Boolean));
  const plot = makePlot({ onPick: (id) => app.record.open(id), describe });
  let [map, hits, again, wait, fitting] = [null, null, false, false, false];

  async function describe(id) {
    const [record] = (await call("v1/records", { query: { id } })).records;
    const byline = record && [record.name ?? record.role, day(record.at), record.type].filter(Boolean).join(" · ");
    return record ? [h("span.byline", null, byline), h("span.clamp", null, record.text.slice(0, 400))] : "Forgotten";
  }

  async function request() {
    const chosen = { type: types.size && [...types], role: address.get("role"), session: session.value };
    const narrowed = { where: Object.fromEntries(Object.entries(chosen).filter(([, v]) => v)), time_range: when.value.trim() || null };
    const found = search.value.trim() && (await call("v1/recall", { body: { ...narrowed, query: search.value, limit: FOUND } }));
    const ids = found ? found.hits.map((hit) => hit.record.id) : null;
    const body = { ...narrowed, again, wait, include: [...(ids ?? []), ...selection().slice(0, 100)] };
    again = false;
    return [await call("inspector/map", { body }), ids];
  }

  const selection = () => (app.record.id === null ? [] : [app.record.id, ...app.record.links.map((l) => l.record.id)]);

  function show([drawn, ids]) {
    [map, hits] = [drawn, ids];
    setOptions(role, [["", "any"], ...Object.keys(map.roles).sort().map((name) => [name, name])], address.get("role"));
    if (!map.id.length) fill(result, empty("No record matches", h("p", null, "Widen the filters."), button("Clear the filters", clear)));
    else if (!plot.node.isConnected) fill(result, plot.node);
    paint();
    if (map.provisional && !fitting) {
      fitting = true;
      // If the fit fails, the load that waits for it shows why.
      const settled = () => ((wait = true), load());
      call("inspector/map", { body: { limit: 1 } }).then(settled, settled);
    }
  }

  function paint() {
    if (!map) return;
    const { colours, ends } = colouring(map, by.value);
    plot.set(map, { colours, hits });
    const chips = Object.entries(map.types).map(([type, count]) => {
      const toggle = () => (types.delete(type) || types.add(type), address.set({ types: [...types].join() }), load());
      const content = [by.value === "type" && swatch(TYPES[type] ?? UNKNOWN), type, h("b", null, number(count))];
      return button(content, toggle, { class: "chip", "aria-pressed": String(types.has(type)), "data-key": type });
    });
    const gradient = `linear-gradient(90deg, ${RAMP.map((colour) => `rgb(${colour})`)})`;
    refill(legend, ends && h("span.scale", null, ends[0], h("i", { style: { background: gradient } }), ends[1]), chips);
    const notes = [
      map.id.length < map.matching ? `A sample of ${number(map.id.length)} from ${plural(map.matching, "point")}` : plural(map.matching, "point"),
      hits && (hits.length ? `${number(hits.length)} found` : "the search finds nothing; try other words"),
      map.provisional ? "PCA for a minute or two, while UMAP compiles" : { PCA: map.fitted < 30 ? "PCA" : "PCA (install umap-learn for clearer clusters)", UMAP: "UMAP" }[map.method],
      map.fitted > 0 && map.total > 2 * map.fitted && `laid out for only ${number(map.fitted)}: lay it out again`,
    ];
    status.textContent = notes.filter(Boolean).join(" · ");
  }

  function clear() {
    types.clear();
    for (const control of [role, session, when, search]) control.value = "";
    address.set({ types: null, role: null, of: null, when: null, find: null });
    load();
  }

  function follow() {
    const ids = selection();
    plot.select(ids[0], ids.slice(1));
    // A sample may lack the links' far ends.
    if (map?.id.length < map?.matching && plot.node.isConnected && ids.some((id) => !plot.has(id))) load();
  }

  function refresh() {
    const names = new Map(app.overview.sessions.map(({ name, title }) => [name, title ?? name]).reverse());
    setOptions(session, [["", "any"], ...names], address.get("of"));
    plot.select(selection()[0], selection().slice(1));
    load();
  }

  const load = loader(result, {
    waiting: "Laying out the map…",
    request,
    show,
    remedy: (error) => error.code === "invalid" ? button("Clear the filters", clear) : null,
    failed: () => [status, legend].map((node) => fill(node)),
  });
  app.record.onChange = follow;
  setOptions(by, ["type", "time", "surprise"].map((name) => [name, name]), address.get("colour"));
  const controls = [field("Find", search), field("Colour by", by), field("Role", role), field("Session", session), field("When", when), examples];
  const footer = h("div.heading", null, status, button("Lay out again", () => ((again = true), load())));
  return { node: h("section.map", null, h("div.controls", null, controls), legend, result, footer), refresh, repaint: plot.draw };
}
