// The page's state is the part of its address after "#", so Reload, Back and a copied link all restore it.

let typedIn = null;

export const address = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "",

  /** An empty value is left out. The change is a step for Back, unless it is to `replace` the current one. */
  set(values, { replace = false } = {}) {
    const given = { ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...values };
    const hash = `#${new URLSearchParams(Object.entries(given).filter(([, value]) => value))}`;
    if (hash === location.hash) return;
    history[replace ? "replaceState" : "pushState"](null, "", hash);
    typedIn = null;
  },
};

/** Keep a control's value in the address under `name`, and call `changed` after each change. Returns the control. */
export function bound(name, control, changed) {
  const isBox = control.type === "checkbox";
  let timer;
  function write(typing) {
    clearTimeout(timer);
    const value = isBox ? (control.checked ? "1" : "") : control.value;
    if (control.isConnected && value !== address.get(name)) {
      // All that is typed at one go is one step.
      address.set({ [name]: value }, { replace: typedIn === control });
      typedIn = control;
      changed();
    }
    if (!typing) typedIn = null;
  }
  control[isBox ? "checked" : "value"] = address.get(name);
  control.addEventListener("change", () => write(false));
  if (control.type === "search" || control.type === "number") {
    control.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(write, 250, true))));
  }
  return control;
}
