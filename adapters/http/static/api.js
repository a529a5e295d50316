// Calls to the server, with the key and whose memory they are about.

import { button, failure, fill, loading } from "./dom.js";

const KEY = "biomem-key";

export const access = {
  whose: {},
  /** A view failed for want of the server, so it must load again once that is back. */
  missed: false,
  onRefused() {},
  get key() {
    return sessionStorage.getItem(KEY);
  },
  set key(value) {
    sessionStorage.setItem(KEY, value);
  },
};

/** GET, or POST if there is a body. A failure is an Error with the server's `code`, `field` and `needed`. */
export async function call(path, { query, body, method = body ? "POST" : "GET" } = {}) {
  const headers = { Authorization: `Bearer ${(access.key ?? "").replace(/[^!-~]/g, "?")}` };
  if (body) headers["Content-Type"] = "application/json";
  const options = { headers, method, body: body && JSON.stringify(body) };
  const parameters = Object.entries({ ...access.whose, ...query }).filter(([, value]) => value !== null);
  let response, text;
  try {
    response = await fetch(`${path}?${new URLSearchParams(parameters)}`, options);
    text = await response.text();
  } catch (cause) {
    const error = new Error("The server isn't answering. Check that biomem serve is still running.", { cause });
    throw Object.assign(error, { passing: true });
  }
  if (response.ok) return text && JSON.parse(text);
  if (response.status === 401) access.onRefused();
  const refusal = response.headers.get("Content-Type")?.includes("json")
    ? JSON.parse(text)
    : { message: `The server failed with status ${response.status}. Its terminal shows why.` };
  throw Object.assign(new Error(refusal.message), refusal, { passing: response.status > 500 });
}

/**
 * A function that loads into `node`. One request runs at a time, and calls made meanwhile become one more after it,
 * so dragging a slider can neither flood the server nor leave an old answer on show.
 */
export function loader(node, { request, show, waiting, remedy = () => null, failed = () => {} }) {
  let [running, again] = [false, false];
  return async function load() {
    if (running) return void (again = true);
    running = true;
    node.setAttribute("aria-busy", "true");
    if (!node.querySelector(":scope > :not(.state)")) fill(node, loading(waiting));
    do {
      again = false;
      try {
        show(await request());
      } catch (error) {
        access.missed ||= error.passing;
        failed();
        fill(node, failure(error, remedy(error) ?? button("Try again", load)));
      }
    } while (again);
    running = false;
    node.removeAttribute("aria-busy");
  };
}
