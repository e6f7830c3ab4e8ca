/* What the page's parts share: the data, the making of elements, and the words for figures. */

/**
 * @typedef {(number | null)[]} Curve  By point; null where there is no value.
 * @typedef {{name: string, position: string, minor?: boolean}} Place
 * @typedef {{rate: number, site: number, frames: number[]}} Stack
 * @typedef {{changed: boolean, first: number, line: number, lines: string[]}} Source
 * @typedef {{kind: string, name: string, position: string}} Step
 * @typedef {{words: string, isLost: boolean, isCycle: boolean, steps: Step[]}} Kept
 * @typedef {{verdict: string, kind: string, place: number, rate: number, low: number,
 *     high: number, blocks: number, held: number, grewBy: number, fromMs: number, untilMs: number,
 *     remarks: string, kept: Kept[], source: Source, stacks?: Stack[], stackCount?: number,
 *     hasStacks: boolean, peak: Curve, grown: Curve, paused: Curve, hosts: {name: string, rate: number}[], hostCount: number}} Finding
 * @typedef {{name: string, most: number, end: number, peak: Curve, floor: Curve, grown: Curve,
 *     resident: Curve, paused: Curve}} Timeline
 * @typedef {{change: string, before: ?number, after: ?number, place: Place}} Pairing
 * @typedef {{units: ?string, unitsPerMs: number, rateFactor: number, rateUnit: string}} Clock
 * @typedef {{version: string, outcome: string, verdict: string, subject: ?string,
 *     figures: [string, string][], source: ?string, startUnixMs: number, sitesNote: string,
 *     isDifference: boolean, withMappings: boolean,
 *     ranking: string, weight: string, clock: Clock, opening: string, remarks: string, ms: number[],
 *     marks: {ms: number, text: string}[], timelines: Timeline[], places: Place[],
 *     findings: Finding[], findingCount: number,
 *     baseline?: {outcome: string, pairings: Pairing[], ms: number[], floor: Curve}}} Summary
 * @typedef {Node | string | false | null | undefined} Child
 */

const MINUTE_MS = 60e3;
/** The table and the flame graph call it the same. */
const AT_PEAK = "At the heap's peak";

/** @type {(selector: string) => any} */
const find = (selector) => document.querySelector(selector);

/** @type {(name: string) => any} */
const data = (name) => JSON.parse(find(`#${name}-data`).textContent);

/** @type {Summary} Written by summary.c. Rates are bytes a minute, and times are the run's. */
const run = data("summary");

/**
 * Strings become text nodes, so no name from the profile is ever parsed as markup.
 * @template {Element} T
 * @param {T} element
 * @param {Object<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {T}
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(tag: string, attributes?: Object<string, string | number>, ...children: Child[]) => HTMLElement} */
const html = (tag, attributes = {}, ...children) =>
  furnish(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Object<string, string | number>, ...children: Child[]) => SVGElement} */
const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(place: Place) => HTMLElement} */
const placeName = (place) =>
  html("code", {}, html("b", {}, place.name), " ", html("span", { class: "position" }, place.position));

/** @type {(word: string) => HTMLElement} */
const badge = (word) => html("span", { class: `badge ${word}` }, word.replace("-", " "));

/** @type {(classes: string, ...text: Child[]) => HTMLElement} */
const legendItem = (classes, ...text) => html("li", { class: classes }, html("i"), ...text);

/** @type {(label: string, value: string) => HTMLElement} */
const figure = (label, value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));

/** The terminal report's lines, in which an indented one continues the one before.
 * @type {(text: string) => string[]} */
const paragraphs = (text) => text.split(/\n(?! )/).filter(Boolean);

/** A narrow screen has no room for columns, and shows the title beside the figure.
 * @type {(title: string, ...content: Child[]) => HTMLElement} */
const numberCell = (title, ...content) => html("td", { class: "number", "data-title": title }, ...content);

/** Tests whether a text has every word of a query. Letter case and hyphens do not matter.
 * @type {(query: string) => (text: string) => boolean} */
function matcherOf(query) {
  /** @type {(text: string) => string} */
  const plain = (text) => text.toLowerCase().replaceAll("-", " ");
  const words = plain(query).split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => plain(text).includes(word));
}

/**
 * Fills a fieldset with radio buttons, and picks one.
 * @param {HTMLFieldSetElement} fieldset
 * @param {string[]} names
 * @param {string} first
 * @param {(name: string) => void} choose
 * @param {Object<string, string>} [titles]  For names that do not speak for themselves.
 */
function offerChoices(fieldset, names, first, choose, titles = {}) {
  for (const name of names) {
    const input = html("input", { type: "radio", name: fieldset.id, value: name, autocomplete: "off",
      ...(name === first && { checked: "" }) });
    input.addEventListener("change", () => choose(name));
    fieldset.append(html("label", {}, input, titles[name] ?? capitalised(name)));
  }
  choose(first);
}

/**
 * Redraws when an element's width changes.
 * @param {HTMLElement} element
 * @param {() => void} draw
 */
function followWidth(element, draw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (element.clientWidth && element.clientWidth !== width) requestAnimationFrame(draw);
    width = element.clientWidth;
  }).observe(element);
}

/**
 * navigator.clipboard is missing from a page served over plain HTTP, as a CI server's may be.
 * @param {HTMLButtonElement} button
 * @param {() => string} makeText
 */
function copyOnClick(button, makeText) {
  const label = button.textContent;
  /** @param {ClipboardEvent} event */
  const supply = (event) => {
    event.clipboardData?.setData("text/plain", makeText());
    event.preventDefault();
  };
  button.addEventListener("click", () => {
    document.addEventListener("copy", supply);
    getSelection()?.selectAllChildren(button);
    button.textContent = document.execCommand("copy") ? "Copied" : "The browser refused";
    document.removeEventListener("copy", supply);
    setTimeout(() => (button.textContent = label), 1500);
  });
}

/**
 * A column that packing.c wrote.
 * @param {string} text
 * @returns {Promise<ArrayBuffer>}
 */
function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

/** @type {(text: string) => Promise<string[]>} */
const unpackLines = async (text) => new TextDecoder().decode(await unpack(text)).split("\n").slice(0, -1);

/** @type {(text: string) => Promise<Float64Array>} */
const unpackNumbers = async (text) => new Float64Array(await unpack(text));

/** @type {(text: string) => string} */
const capitalised = (text) => text.replace(/^./, (letter) => letter.toUpperCase());

/** @type {(count: number) => string} */
const sayCount = (count) => count.toLocaleString("en", { maximumFractionDigits: count < 9.95 ? 1 : 0 });

/** @type {(count: number, noun: string) => string} */
const sayMany = (count, noun) => `${sayCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(share: number) => string} */
const sayShare = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

/**
 * Rounds as the terminal report does, or with `fine` to three digits.
 * @param {number} bytes
 * @param {boolean} [fine]
 * @returns {string}
 */
function sayBytes(bytes, fine = false) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let step = 0;
  for (; step + 1 < units.length && Math.abs(bytes) >= 999.5; step++) bytes /= 1000;
  const digits = fine ? +bytes.toPrecision(3) : step && Math.abs(bytes) < 9.95 ? bytes.toFixed(1) : Math.round(bytes);
  return `${digits} ${units[step]}`;
}

/** @type {(bytesPerMinute: number) => string} */
const sayRate = (bytesPerMinute) => sayBytes(bytesPerMinute * run.clock.rateFactor) + run.clock.rateUnit;

/** @type {(value: number, say: (value: number) => string) => string} */
const signed = (value, say) => (value >= 0.5 ? "+" : "") + say(value);
