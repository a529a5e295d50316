// What can be done to a record: correct, hide, unhide and erase. Each is done in the record's own scope.

import { call } from "./api.js";
import { confirmChange, excerpt, textBox } from "./confirm.js";
import { button, field, h, plural } from "./dom.js";

/** `record` must be as it is stored. Recalled text is shortened and masked, and would be written back that way. */
export const recordActions = (app, record) => [
  button("Edit", () => correct(app, record), { "data-key": "edit" }),
  hideButton(app, record, "hide"),
  button("Erase", () => erase(app, record), { class: "danger", "data-key": "erase" }),
];

export const hideButton = (app, record, key) =>
  button(record.hidden ? "Unhide" : "Hide", () => (record.hidden ? unhide : hide)(app, record), { "data-key": key });

function correct(app, { id, text, message, scope, hidden }) {
  const [box, redact] = [textBox(text), h("input", { type: "checkbox" })];
  const hasMore = message && (typeof message.content !== "string" || message.tool_calls || message.function_call);
  confirmChange(app, {
    title: "Correct this record?",
    verb: "Save",
    content: [
      field("Text", box.node),
      hidden && h("p.flag", null, "It stays hidden, all of it."),
      hasMore && h("p.small", null, "Redacting also empties its tool calls' arguments, if you change them here. To be rid of an attachment, erase the record."),
      h("label.check", null, redact, "Redact: keep no earlier text"),
      h("p.quiet.small", null, "Otherwise the old text is kept as a version. Redacting erases it and all earlier versions, and can't be undone."),
    ],
    async act() {
      const saved = await call("inspector/record", { method: "PATCH", query: { id, scope }, body: { text: box.read(), keep_version: !redact.checked } });
      if (hasMore && !redact.checked && saved.text !== box.read()) return "Saved, but its tool calls are as they were. To change them, redact.";
      return redact.checked ? "Saved. No earlier text is kept." : "Saved.";
    },
  });
}

const hide = (app, { id, text, scope }) =>
  confirmChange(app, {
    title: "Hide this record?",
    verb: "Hide",
    content: [excerpt(text), h("p", null, "It stays stored, but is no longer recalled. Neither are its summaries, or older values that it replaced. You can undo this under Records.")],
    act: async () => `Hid ${plural((await call("v1/hide", { query: { scope }, body: { id } })).count, "record")}.`,
  });

const unhide = (app, { id, text, scope }) =>
  confirmChange(app, {
    title: "Unhide this record?",
    verb: "Unhide",
    content: [excerpt(text), h("p", null, "It can be recalled again, and so can all that was hidden with it.")],
    act: async () => `Unhid ${plural((await call("v1/unhide", { query: { scope }, body: { id } })).count, "record")}.`,
  });

const erase = (app, { id, text, scope }) =>
  confirmChange(app, {
    title: "Erase this record?",
    verb: "Erase",
    danger: true,
    content: [excerpt(text), h("p", null, "Its versions go too, and all that was read from it. This can't be undone.")],
    async act() {
      const { count } = await call("v1/forget", { query: { scope }, body: { id } });
      app.record.close();
      return count ? "Erased." : "It was already gone.";
    },
  });
