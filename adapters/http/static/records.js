// Records: all that is stored, the newest first, or only what is hidden.

import { bound } from "./address.js";
import { call, loader } from "./api.js";
import { hideButton } from "./changes.js";
import { button, day, empty, h, marks, number, plural, quote, refill } from "./dom.js";

const PAGE = 50;

export function recordsView(app) {
  const result = h("div.result");
  let pages = 1;

  async function request() {
    const [records, query] = [[], { limit: PAGE, ...(hidden.checked && { hidden: true }) }];
    for (let i = 1; ; i++) {
      const page = await call("v1/records", { query });
      records.push(...page.records);
      if (i >= pages || !page.cursor) return { ...page, records };
      query.cursor = page.cursor;
    }
  }

  function row(record) {
    const byline = [marks(record), [record.name ?? record.title ?? record.role, day(record.at), record.session].filter(Boolean).join(" · ")];
    const unhide = record.hidden && h("div.actions", null, hideButton(app, record, `hide:${record.scope}:${record.id}`));
    return h("li", null, quote(app, record, `record:${record.scope}:${record.id}`, record.text.slice(0, 400), byline), unhide);
  }

  function show({ records, total, cursor }) {
    const none = hidden.checked
      ? empty("Nothing is hidden", h("p", null, "A record is hidden when its user asks to forget it, or when you open it and choose Hide."))
      : empty("No records");
    const list = h("section.card", null, h("h2", null, plural(total, hidden.checked ? "hidden record" : "record")), h("ul.rows", null, records.map(row)));
    const more = cursor && button(`Show more (${number(total - records.length)} left)`, () => (pages++, load()), { "data-key": "more" });
    refill(result, records.length ? [list, more] : none);
  }

  const load = loader(result, { waiting: "Reading the records…", request, show });
  const hidden = bound("hidden", h("input", { type: "checkbox" }), () => ((pages = 1), load()));
  const controls = h("div.controls", null, h("label.check", null, hidden, "Only what is hidden"));
  return { node: h("section.listing", null, controls, result), refresh: load };
}
