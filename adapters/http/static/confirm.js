// Every change is confirmed in this dialog. While it is open, the browser keeps the focus out of the page behind it.

import { button, fill, h } from "./dom.js";

/**
 * `act` makes the change, and returns a sentence that says what was done. If it fails, the dialog stays open with
 * the cause, and with all that was typed. `danger` is for what can't be undone.
 */
export function confirmChange(app, { title, content, verb, danger = false, act }) {
  const opener = document.activeElement;
  const [place, problem] = [opener.closest("aside, main"), h("p.problem", { role: "alert" })];
  let busy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    fill(problem);
    try {
      const done = await act();
      dialog.close();
      app.changed(done);
    } catch (error) {
      fill(problem, error.message);
    }
    busy = false;
  }

  function onclose() {
    dialog.remove();
    // A live update may have replaced the button meanwhile.
    const again = place?.querySelector(`[data-key="${CSS.escape(opener.dataset.key ?? "")}"]`);
    (opener.isConnected ? opener : (again ?? (place?.hidden === false ? place : document.querySelector("main")))).focus({ preventScroll: true });
  }

  const cancel = button("Cancel", () => busy || dialog.close());
  const answers = h("div.actions", null, cancel, h(danger ? "button.primary.danger" : "button.primary", null, verb));
  const form = h("form", { onsubmit }, h("h2", { id: "asked" }, title), h("div.asked", { id: "about" }, content), problem, answers);
  const oncancel = (event) => busy && event.preventDefault();
  const dialog = h("dialog", { "aria-labelledby": "asked", "aria-describedby": "about", onclose, oncancel }, form);
  document.body.append(dialog);
  dialog.showModal();
  // A stray Enter then changes nothing.
  (form.querySelector("textarea") ?? cancel).focus();
}

export const excerpt = (text) => h("blockquote.stored", { dir: "auto" }, h("span.clamp", null, text.slice(0, 1000)));

/** A box that starts with `text`. `read` gives what it holds, with the line ends that the text had. */
export function textBox(text, attributes) {
  const node = h("textarea", { dir: "auto", required: true, rows: 7, ...attributes });
  node.value = text;
  node.setSelectionRange(0, 0);
  const [shown, usesCrlf] = [node.value, text.includes("\r\n") && !/(?<!\r)\n/.test(text)];
  return { node, read: () => (node.value === shown ? text : usesCrlf ? node.value.replaceAll("\n", "\r\n") : node.value) };
}
