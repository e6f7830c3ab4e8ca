/*
 * Keeps the view in the address, so that Back, a reload and a shared link all show the same.
 * The fragment is a place on the page and the settings that were changed: #flame&weight=live.
 */

/** @typedef {{get: () => string, set: (value: string) => void, initial: string}} Setting */

/** @type {Map<string, Setting>} They are restored in this order. */
const settings = new Map();

/**
 * @param {string} name
 * @param {() => string} get
 * @param {(value: string) => void} set  Must ignore a value that it does not know.
 */
function keepSetting(name, get, set) {
  settings.set(name, { get, set, initial: get() });
}

/** A search field, a check box, a menu or a set of radio buttons, under its id.
 * @param {string} id */
function keepControl(id) {
  const control = find(`#${id}`);
  if (control.matches("fieldset"))
    keepSetting(id, () => control.querySelector(":checked").value,
      (value) => [...control.elements].find((input) => input.value === value)?.click());
  else if (control.type === "checkbox")
    keepSetting(id, () => (control.checked ? "yes" : "no"), (value) => value === (control.checked ? "no" : "yes") && control.click());
  else
    keepSetting(id, () => control.value, (value) => {
      if (control.options && ![...control.options].some((option) => option.value === value)) return;
      control.value = value;
      control.dispatchEvent(new Event(control.options ? "change" : "input"));
    });
}

/** @type {(place: string, changes?: Object<string, string>) => string} */
function fragmentFor(place, changes = {}) {
  const changed = new URLSearchParams();
  for (const [name, { get, initial }] of settings)
    if ((changes[name] ?? get()) !== initial) changed.set(name, changes[name] ?? get());
  return `#${[place, String(changed)].filter(Boolean).join("&")}`;
}

/** @type {(fragment: string) => {place: string, values: Object<string, string>}} */
function parseFragment(fragment) {
  const [place, ...values] = fragment.slice(1).split("&");
  return { place, values: Object.fromEntries(new URLSearchParams(values.join("&"))) };
}

function showAddress() {
  const { place, values } = parseFragment(location.hash), target = document.getElementById(place);
  for (const [name, { get, set, initial }] of settings)
    if ((values[name] ?? initial) !== get()) set(values[name] ?? initial);
  if (target instanceof HTMLDetailsElement) openCard(target);
  target?.scrollIntoView();
}

function followAddress() {
  /* The settings as the address has them. It is empty while they are being restored. */
  let saved = "";
  const restore = () => {
    saved = "";
    showAddress();
    saved = fragmentFor("");
  };
  /* These reach the document after the controls have acted on them. */
  for (const type of ["input", "change", "click", "keydown"])
    document.addEventListener(type, (event) => {
      if (!saved || saved === fragmentFor("")) return;
      saved = fragmentFor("");
      /* A box that was clicked has left the document by now. */
      const section = event.composedPath().find((each) => each instanceof HTMLElement && each.matches("section"));
      history.replaceState(null, "", fragmentFor(/** @type {HTMLElement | undefined} */ (section)?.id ?? ""));
    });
  /* A link within the page keeps the settings that it does not name. */
  document.addEventListener("click", (event) => {
    const link = /** @type {Element} */ (event.target).closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const { place, values } = parseFragment(link.hash);
    history.pushState(null, "", fragmentFor(place, values));
    restore();
    /* The next Tab goes on from there. */
    const target = find(`#${place}`);
    furnish(target.querySelector("summary, h2"), target.matches("section") ? { tabindex: -1 } : {}, []).focus({ preventScroll: true });
  });
  addEventListener("hashchange", restore);
  restore();
}
