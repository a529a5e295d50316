// The side panel: one record in full, with its links. Every view opens it.

import { call, loader } from "./api.js";
import { button, day, empty, fill, h, meter, pairs, refill } from "./dom.js";

export function recordPanel(node) {
  const body = h("div");
  let opener = null;
  const panel = { id: null, links: [], onChange() {}, open, close, refresh: () => panel.id === null || load() };

  async function request() {
    const id = panel.id;
    try {
      // In a path, the browser would take an id such as ".." for a step up.
      const [listed] = id === null ? [] : (await call("v1/records", { query: { id } })).records;
      if (listed) return { id, record: listed, links: (await call("v1/neighbors", { query: { id } })).hits };
      return { id, record: id && (await call(`v1/records/${encodeURIComponent(id)}`)), links: [] };
    } catch (error) {
      if (error.code === "not_found") return { id, record: null, links: [] };
      throw error;
    }
  }

  function show({ id, record, links }) {
    if (id !== panel.id) return;
    panel.links = links;
    const gone = h("p", null, "It was forgotten, or is background that the app sets. Press Escape to close this.");
    refill(body, record ? describe(record, links, open) : empty("No such record", gone));
    panel.onChange();
  }

  function open(id) {
    if (!node.contains(document.activeElement)) opener = document.activeElement;
    Object.assign(panel, { id, links: [] });
    Object.assign(node, { hidden: false, scrollTop: 0 });
    node.focus({ preventScroll: true });
    load();
  }

  function close() {
    if (node.hidden) return;
    if (node.contains(document.activeElement)) opener?.focus({ preventScroll: true });
    Object.assign(panel, { id: null, links: [] });
    node.hidden = true;
    fill(body);
    panel.onChange();
  }

  const load = loader(body, { request, show, waiting: "Reading the record…" });
  const closer = button("✕", close, { "aria-label": "Close the record", title: "Escape" });
  fill(node, h("div.heading", null, h("h2", null, "Record"), closer), body);
  return panel;
}

function describe(record, links, open) {
  const labels = [
    ["speaker", record.name ? `${record.name} (${record.role})` : record.role],
    ["time", record.at?.slice(0, 16).replace("T", " ") ?? "unknown"],
    ...["type", "session", "title", "source"].map((name) => [name, record[name]]),
    ["tags", record.tags.join(", ")],
    ["id", h("code", null, record.id)],
    ["metadata", Object.keys(record.metadata).length && h("code", null, JSON.stringify(record.metadata))],
  ];
  const link = ({ record: other, score }) =>
    h(
      "li",
      null,
      h(
        "button.quote",
        { type: "button", "data-key": other.id, onclick: () => open(other.id) },
        h("span.byline", null, `${other.name ?? other.role} · ${day(other.at)}`, meter(score), score.toFixed(2)),
        h("span.clamp", null, other.text.slice(0, 400)),
      ),
    );
  return [
    h("p.stored", { dir: "auto" }, record.text),
    pairs(labels.filter(([, value]) => value)),
    h("h3", null, "Links"),
    links.length
      ? h("ul.links", null, links.map(link))
      : h("p.quiet", null, "None. Reply order, likeness, [[wiki-links]] and memory.link() make them."),
  ];
}
