// The side panel: one record in full, with its versions and links, and what can be done to it. Every view opens it.

import { address } from "./address.js";
import { call, loader } from "./api.js";
import { recordActions } from "./changes.js";
import { button, day, empty, fill, h, meter, minute, pairs, quote, refill } from "./dom.js";

export function recordPanel(node, app) {
  const body = h("div");
  let opener = null;
  const panel = {
    id: null,
    links: [],
    onChange() {},
    // Scopes may use the same ids. "*" finds the record that is outside any first.
    open: (id, scope) => (address.set({ record: id, within: scope === null ? app.overview?.scopes.length && "*" : scope }), follow()),
    close: () => (address.set({ record: null, within: null }), follow()),
    follow,
    refresh: () => panel.id === null || load(),
  };

  async function request() {
    const [id, within] = [panel.id, address.get("within") || null];
    try {
      return { id, within, ...(id !== null && (await call("inspector/record", { query: { id, within } }))) };
    } catch (error) {
      if (error.code === "not_found") return { id, within };
      throw error;
    }
  }

  function show(found) {
    if (found.id !== panel.id || (found.within ?? "") !== address.get("within")) return;
    panel.links = found.links ?? [];
    const gone = h("p", null, "It was erased, has expired, or is background that the app sets.");
    refill(body, found.record ? describe(found, app) : empty("No such record", gone));
    panel.onChange();
  }

  /** Show the record that the address names, or none. */
  function follow(id = address.get("record") || null) {
    const hadFocus = node.contains(document.activeElement);
    if (id === null && node.hidden) return;
    if (id !== null && !hadFocus) opener = document.activeElement;
    Object.assign(panel, { id, links: [] });
    Object.assign(node, { hidden: id === null, scrollTop: 0 });
    // The last record's buttons must not stand in for this one's while it loads.
    fill(body);
    if (id !== null) return node.focus({ preventScroll: true }), void load();
    if (hadFocus || document.activeElement === document.body) {
      const again = document.querySelector(`main [data-key="${CSS.escape(opener?.dataset.key ?? "")}"]`);
      (opener?.isConnected ? opener : (again ?? document.querySelector("main"))).focus({ preventScroll: true });
    }
    panel.onChange();
  }

  const load = loader(body, { request, show, waiting: "Reading the record…" });
  const closer = button("✕", panel.close, { "aria-label": "Close the record", title: "Escape" });
  fill(node, h("div.heading", null, h("h2", null, "Record"), closer), body);
  return panel;
}

function describe({ record, own, versions, links }, app) {
  const labels = [
    ["speaker", record.name ? `${record.name} (${record.role})` : record.role],
    ["time", record.at ? minute(record.at) : "unknown"],
    ["scope", own && (record.scope ?? h("span.quiet", null, "outside any"))],
    ["expires", record.expires ? minute(record.expires) : h("span.quiet", null, "never")],
    ...["type", "session", "title", "source"].map((name) => [name, record[name]]),
    ["tags", record.tags.join(", ")],
    ["id", h("code", null, record.id)],
    ["metadata", Object.keys(record.metadata).length && h("code", null, JSON.stringify(record.metadata))],
  ];
  const link = ({ record: other, score }) => {
    const byline = [`${other.name ?? other.role} · ${day(other.at)}`, meter(score), score.toFixed(2)];
    return h("li", null, quote(app, other, `link:${other.id}`, other.text.slice(0, 400), byline));
  };
  const version = ({ text, replaced_at }) =>
    h("li", null, h("span.byline", null, `until ${minute(replaced_at)}`), h("p.earlier", { dir: "auto" }, text));
  return [
    own ? h("div.actions", null, recordActions(app, record)) : h("p.quiet.small", null, "This is a library's. Open that library to change it."),
    record.hidden && h("p.flag", null, "Hidden: it is stored, but all or part of it isn't recalled."),
    h("p.stored", { dir: "auto" }, record.text),
    pairs(labels.filter(([, value]) => value)),
    versions.length > 0 && [h("h3", null, "Earlier texts"), h("ul.links", null, versions.toReversed().map(version))],
    h("h3", null, "Links"),
    links.length
      ? h("ul.links", null, links.map(link))
      : h("p.quiet", null, "None. Reply order, likeness, [[wiki-links]] and memory.link() make them."),
  ];
}
