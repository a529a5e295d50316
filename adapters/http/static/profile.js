// Profile: what lasts about the user, in their own sentences. An entry can be pinned, corrected or removed.

import { call, loader } from "./api.js";
import { confirmChange, excerpt, textBox } from "./confirm.js";
import { acrossScopes, button, day, empty, field, h, marks, quote, refill } from "./dom.js";

const KINDS = { rule: "Rules", need: "Needs", identity: "Identity", taste: "Tastes", habit: "Habits", circumstance: "Circumstances" };

export function profileView(app) {
  const result = h("div.result");
  function show({ entries }) {
    const kinds = Map.groupBy(entries, (entry) => entry.kind);
    const cards = Object.entries(KINDS)
      .filter(([kind]) => kinds.has(kind))
      .map(([kind, title]) => h("section.card", null, h("h2", null, title), h("ul.rows", null, kinds.get(kind).map((entry) => row(app, entry)))));
    const about = "Rules and pinned entries go with every request, and the rest with those that they could matter to.";
    const none = empty("No profile yet", h("p", null, "It is read from what lasts about the user, such as “I'm allergic to peanuts.”"));
    refill(result, cards.length ? [h("p.quiet", null, about), acrossScopes(app), cards] : none);
  }
  const load = loader(result, { waiting: "Reading the profile…", request: () => call("v1/profile"), show });
  return { node: h("section.listing.profile", null, result), refresh: load };
}

function row(app, entry) {
  const { id, text, pinned, record } = entry;
  const action = (label, key, change) => button(label, () => change(app, entry), { "data-key": `${key}:${id}` });
  const byline = [pinned && h("span.tag.full", null, "pinned"), marks(record), [record.name, day(record.at)].filter(Boolean).join(" · ")];
  return h(
    "li",
    null,
    quote(app, record, `entry:${id}`, text, byline),
    h("div.actions", null, action(pinned ? "Unpin" : "Pin", "pin", pin), action("Correct", "correct", correct), action("Remove", "remove", remove)),
  );
}

const send = (method, id, { scope }, body) => call(`v1/profile/${encodeURIComponent(id)}`, { method, query: { scope }, body });

const pin = (app, { id, text, pinned, record }) =>
  confirmChange(app, {
    title: pinned ? "Unpin this entry?" : "Pin this entry?",
    verb: pinned ? "Unpin" : "Pin",
    content: [excerpt(text), h("p", null, pinned ? "A later statement can replace it again." : "It goes with every request, and no later statement replaces it.")],
    act: () => send("PATCH", id, record, { pinned: !pinned }).then(() => (pinned ? "Unpinned." : "Pinned.")),
  });

async function correct(app, { id, text, record }) {
  let stored;
  try {
    stored = (await call("inspector/record", { query: { id: record.id, scope: record.scope } })).record.text;
  } catch (error) {
    return app.changed(error.message);
  }
  // A sentence that isn't in the stored text is masked, and must not be written back.
  const box = textBox(stored.includes(text) ? text : "", { rows: 3, maxlength: 2000 });
  if (document.querySelector("dialog")) return;
  confirmChange(app, {
    title: "Correct this entry?",
    verb: "Save",
    content: [
      !box.node.value && excerpt(text),
      field("New wording", box.node),
      h("p.quiet.small", null, "It is stored as a note, which supersedes the old sentence. The message stays as it is: to redact that, open it and choose Edit."),
    ],
    act: async () => (box.read() === text ? "Nothing was changed." : send("PATCH", id, record, { text: box.read() }).then(() => "Saved.")),
  });
}

const remove = (app, { id, text, record }) =>
  confirmChange(app, {
    title: "Remove this entry from the profile?",
    verb: "Remove",
    danger: true,
    content: [excerpt(text), h("p", null, "It is no longer added unasked. Its message can still be recalled, until you open it and hide or erase it.")],
    act: () => send("DELETE", id, record).then(() => "Removed."),
  });
