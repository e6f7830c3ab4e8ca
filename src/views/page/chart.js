/* Bytes against time, with a cursor for the pointer and the keyboard. */

/**
 * @typedef {object} Series
 * @property {string} tone  Its class in the style sheet.
 * @property {string} name
 * @property {string} [meaning]  For the legend.
 * @property {Curve} values
 * @property {boolean} [filled]  Down to zero.
 * @property {[Curve, Curve]} [band]  A range around the line.
 * @property {[string, number][]} [labels]  Each is a name and the bytes at which it stands, at the right.
 *
 * @typedef {{label: string, height: number, series: Series[], paused: Curve, most: number}} Chart
 * @typedef {{left: number, right: number, top: number, bottom: number,
 *     x: (ms: number) => number, y: (bytes: number) => number}} Scales
 */

/** Up to this many points are too few to pass for a curve, so each gets a dot. */
const DOTTED_POINTS = 24;
/** Another profiler's dumps say nothing of the time between them, so the heap has dots for longer. */
const DOTTED_DUMPS = 120;
const LABEL_HEIGHT = 15;
const LETTER_WIDTH = 7;
const TIME_UNITS = [
  { name: "d", ms: 86400e3, from: 3, steps: [] },
  { name: "h", ms: 3600e3, from: 3, steps: [1, 2, 3, 6, 12, 24] },
  { name: "min", ms: MINUTE_MS, from: 3, steps: [1, 2, 5, 10, 15, 30, 60] },
  { name: "s", ms: 1e3, from: 0, steps: [1, 2, 5, 10, 15, 30, 60] },
];

/** @type {(curves: Curve[]) => number} */
const highest = (curves) => Math.max(0, ...curves.flat().map(Number));

/** @type {(curve: Curve) => number} */
const lastValue = (curve) => curve.findLast((value) => value !== null) ?? 0;

/** The first of 1, 2, 5, 10 and so on that is not less.
 * @type {(least: number) => number} */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @type {(count: number) => string} */
const sayCompact = (count) =>
  count.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 }).replace("B", "G").replace("K", "k");

/** A moment of the run, finely enough to tell neighbouring points apart.
 * @type {(ms: number) => string} */
function sayMoment(ms) {
  const { units, unitsPerMs } = run.clock;
  if (units) return `${sayCompact(ms * unitsPerMs)} ${units}`;
  const at = TIME_UNITS.findIndex((each) => ms >= each.from * each.ms);
  const [large, small] = TIME_UNITS.slice(at);
  const since = small
    ? `${Math.floor(ms / large.ms)} ${large.name} ${Math.floor((ms % large.ms) / small.ms)} ${small.name}`
    : `${+(ms / 1e3).toFixed(2)} s`;
  return run.startUnixMs && small ? `${since} · ${sayDate(run.startUnixMs + ms)}` : since;
}

/** @type {(unixMs: number) => string} */
const sayDate = (unixMs) => `${new Date(unixMs).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/**
 * @param {number} most  How many labels there is room for.
 * @returns {{ms: number, text: string}[]}
 */
function timeTicks(most) {
  const first = run.ms[0], last = lastValue(run.ms);
  const unit = run.clock.units
    ? { name: "", ms: 1 / run.clock.unitsPerMs, steps: [] }
    : TIME_UNITS.find((each) => last - first >= each.from * each.ms) ?? TIME_UNITS[0];
  const least = Math.max((last - first) / unit.ms / most, run.clock.units === "dumps" ? 1 : 1e-3);
  const step = (least > 0.5 && unit.steps.find((each) => each >= least)) || roundStep(least);
  const ticks = [];
  for (let i = Math.ceil(first / unit.ms / step - 1e-3); i * step * unit.ms <= last + 1; i++) {
    const count = +(i * step).toPrecision(9);
    ticks.push({ ms: count * unit.ms, text: unit.name ? `${count} ${unit.name}` : sayCompact(count) });
  }
  return ticks;
}

/** The stretches of a curve that have values, each as a list of points' numbers.
 * @type {(curve: Curve) => number[][]} */
function stretchesOf(curve) {
  /** @type {number[][]} */
  const stretches = [];
  curve.forEach((value, point) => {
    if (value === null) return;
    if (!point || curve[point - 1] === null) stretches.push([]);
    stretches[stretches.length - 1].push(point);
  });
  return stretches;
}

/** @type {(series: Series, scales: Scales) => SVGElement[]} */
function drawSeries({ tone, values, filled, band }, { x, y }) {
  /** @type {(points: number[], curve: Curve) => string} */
  const trace = (points, curve) =>
    points.map((point) => `${x(run.ms[point]).toFixed(1)},${y(curve[point] ?? 0).toFixed(1)}`).join(" ");
  const dotted = run.ms.length <= (run.source && tone === "peak" ? DOTTED_DUMPS : DOTTED_POINTS);
  const [under, over] = band ?? [[], values];
  return stretchesOf(values).flatMap((points) => [
    ...(filled || band
      ? [svg("polygon", { class: `fill ${tone}`, points: `${trace(points, over)} ${trace(points.toReversed(), under)}` })]
      : []),
    svg("polyline", { class: `stroke ${tone}`, points: trace(points, values) }),
    ...(!band && (dotted || points.length === 1) ? points : []).map((point) =>
      svg("circle", { class: tone, r: 2.5, cx: x(run.ms[point]), cy: y(values[point] ?? 0) })),
  ]);
}

/** @type {(scales: Scales, most: number) => SVGElement[]} */
function drawAxes({ left, right, top, bottom, x, y }, most) {
  const parts = [];
  const step = Math.max(roundStep((most * 28) / (bottom - top)), 1);
  for (let bytes = 0; bytes <= most; bytes += step)
    parts.push(
      svg("line", { class: "rule", x1: left, x2: right, y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: left - 8, y: y(bytes) + 4, "text-anchor": "end" }, bytes ? sayBytes(bytes, true) : "0"));
  for (const { ms, text } of timeTicks((right - left) / 64))
    parts.push(
      svg("line", { class: "rule", x1: x(ms), x2: x(ms), y1: bottom, y2: bottom + 4 }),
      svg("text", { x: x(ms), y: bottom + 18, "text-anchor": "middle" }, text));
  if (run.clock.units)
    parts.push(svg("text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, run.clock.units));
  return parts;
}

/** @type {(paused: Curve, scales: Scales) => SVGElement[]} */
function drawPauses(paused, { top, bottom, x }) {
  return stretchesOf(paused.map((share) => (share && share >= 0.5 ? share : null))).flatMap((points) => {
    const from = x(run.ms[Math.max(points[0] - 1, 0)]), width = x(run.ms[lastValue(points)]) - from;
    return [
      svg("rect", { class: "pause", x: from, width, y: top, height: bottom - top }),
      svg("text", { x: from + width / 2, y: top + 16, "text-anchor": "middle" }, width > 48 && "paused"),
    ];
  });
}

/** Each label gets the room up to its neighbour. The cursor shows them whole.
 * @type {(scales: Scales) => SVGElement[]} */
function drawMarks({ left, right, top, bottom, x }) {
  let taken = left;
  return run.marks.flatMap((mark, i) => {
    const at = Math.max(x(mark.ms), left);
    const before = at - taken, after = (run.marks[i + 1] ? x(run.marks[i + 1].ms) : right) - at;
    const leftwards = after < mark.text.length * LETTER_WIDTH && before > after;
    const letters = Math.floor(((leftwards ? before : after) - 8) / LETTER_WIDTH);
    const text = mark.text.length <= letters ? mark.text : letters > 3 ? `${mark.text.slice(0, letters - 1)}…` : "";
    taken = at + (leftwards ? 0 : text.length * LETTER_WIDTH + 8);
    return [
      svg("line", { class: "mark", x1: at, x2: at, y1: top - 14, y2: bottom }),
      svg("text", { class: "note", x: at + (leftwards ? -4 : 4), y: top - 4, "text-anchor": leftwards ? "end" : "start" }, text),
    ];
  });
}

/** Labels that would overlap are pushed up, lowest first.
 * @type {(series: Series[], scales: Scales) => SVGElement[]} */
function drawEnds(series, { right, top, bottom, y }) {
  const ends = series.flatMap(({ tone, labels = [] }) => labels.map(([name, bytes]) => ({ tone, name, bytes })))
    .reverse().sort((a, b) => a.bytes - b.bytes);
  let free = bottom;
  return ends.map(({ tone, name, bytes }, i) => {
    const at = Math.max(Math.min(y(bytes) + 4, free), top + 8 + (ends.length - 1 - i) * LABEL_HEIGHT);
    free = at - LABEL_HEIGHT;
    return svg("text", { class: `end ${tone}`, x: right + 8, y: at }, `${name} ${sayBytes(bytes)}`);
  });
}

/** @type {(chart: Chart, width: number, most: number, withEnds: boolean) => Scales} */
function scalesOf(chart, width, most, withEnds) {
  const left = 54, right = width - (withEnds ? 142 : 24);
  const top = run.marks.length ? 20 : 8, bottom = chart.height - (run.clock.units ? 40 : 24);
  const span = lastValue(run.ms) - run.ms[0] || 1;
  return {
    left, right, top, bottom,
    x: (ms) => left + ((ms - run.ms[0]) / span) * (right - left),
    /* Far beyond the frame, but within what a browser draws exactly. */
    y: (bytes) => bottom - Math.min(bytes / most, 1000) * (bottom - top),
  };
}

/** @type {(series: Series) => string} */
const keyOf = (series) => `${series.tone} ${series.filled ? "" : "line"}`;

/** @type {(chart: Chart, point: number, isNear: (ms: number) => boolean) => Child[]} */
function describePoint(chart, point, isNear) {
  const rows = chart.series.filter((series) => series.values[point] !== null);
  return [
    html("b", {}, sayMoment(run.ms[point])),
    (chart.paused[point] ?? 0) >= 0.5 && " (paused)",
    html("ul", { class: "legend" },
      ...rows.map((series) => legendItem(keyOf(series), `${series.name} ${sayBytes(series.values[point] ?? 0)}`))),
    ...run.marks.filter((mark) => isNear(mark.ms)).slice(0, 5).map((mark) => html("div", {}, `Mark: ${mark.text}`)),
  ];
}

/** @type {(ms: number) => number} */
const nearestPoint = (ms) =>
  run.ms.reduce((best, each, point) => (Math.abs(each - ms) < Math.abs(run.ms[best] - ms) ? point : best), 0);

class Plot {
  /** @param {HTMLElement} parent  Must be in the document, so that it has a width. */
  constructor(parent) {
    this.cursor = svg("line", { class: "cursor", visibility: "hidden" });
    this.tip = html("div", { class: "tip", "aria-live": "polite" });
    this.element = html("div", { class: "plot", tabindex: 0, role: "application" });
    this.legend = html("ul", { class: "legend" });
    this.point = run.ms.length - 1;
    /** @type {Chart} */
    this.chart = { label: "", height: 0, series: [], paused: [], most: 0 };
    this.scales = scalesOf(this.chart, 0, 1, false);
    parent.append(this.element, this.legend);
    followWidth(this.element, () => this.show(this.chart));
    this.element.addEventListener("pointermove", (event) => this.follow(event));
    this.element.addEventListener("pointerdown", (event) => this.follow(event));
    /* A finger leaves as soon as it is lifted, so what a tap shows stays until the focus moves on. */
    this.element.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.hideCursor());
    this.element.addEventListener("keydown", (event) => this.step(event));
    for (const type of ["pointercancel", "blur"]) this.element.addEventListener(type, () => this.hideCursor());
  }

  /** @param {Chart} chart */
  show(chart) {
    const width = this.element.clientWidth, most = Math.max(chart.most, 1) * 1.06;
    const withEnds = width > 560 && chart.series.some((series) => series.labels);
    const scales = (this.scales = scalesOf(chart, width, most, withEnds));
    const frame = { x: scales.left - 4, y: scales.top, width: scales.right - scales.left + 8, height: scales.bottom - scales.top + 4 };
    this.chart = chart;
    this.element.ariaLabel = `${chart.label}. The arrow keys move through time.`;
    this.element.replaceChildren(
      svg("svg", { viewBox: `0 0 ${width} ${chart.height}`, "aria-hidden": "true" },
        ...drawAxes(scales, most),
        /* A nested svg clips what is off the scale. The floor's line goes last, since a leak may be all of it. */
        svg("svg", { ...frame, viewBox: Object.values(frame).join(" ") },
          ...chart.series.flatMap((series) => drawSeries(series, scales))
            .sort((a, b) => +a.matches(".stroke.floor") - +b.matches(".stroke.floor"))),
        ...drawPauses(chart.paused, scales), ...drawMarks(scales),
        ...(withEnds ? drawEnds(chart.series, scales) : []), this.cursor),
      this.tip);
    this.legend.replaceChildren(...chart.series.map((series) =>
      legendItem(keyOf(series), series.name, series.meaning && `: ${series.meaning}`)));
  }

  /** @param {PointerEvent} event */
  follow(event) {
    const { left, right } = this.scales;
    const share = (event.clientX - this.element.getBoundingClientRect().left - left) / (right - left);
    this.moveCursor(nearestPoint(run.ms[0] + share * (lastValue(run.ms) - run.ms[0])));
  }

  /** @param {KeyboardEvent} event */
  step(event) {
    const stride = event.shiftKey ? 10 : 1, last = run.ms.length - 1;
    const point = { ArrowLeft: this.point - stride, ArrowRight: this.point + stride, Home: 0, End: last }[event.key];
    if (event.key === "Escape") this.hideCursor();
    if (point === undefined || event.altKey) return;
    event.preventDefault();
    this.moveCursor(Math.min(Math.max(point, 0), last));
  }

  /** @param {number} point */
  moveCursor(point) {
    const { x, top, bottom } = this.scales, at = x(run.ms[point]), width = this.element.clientWidth;
    this.point = point;
    furnish(this.cursor, { x1: at, x2: at, y1: top, y2: bottom, visibility: "visible" }, []);
    this.tip.replaceChildren();
    furnish(this.tip, { style: at > width / 2 ? `right: ${width - at + 10}px` : `left: ${at + 10}px` },
      describePoint(this.chart, point, (ms) => Math.abs(x(ms) - at) < 6 || nearestPoint(ms) === point));
  }

  hideCursor() {
    this.cursor.setAttribute("visibility", "hidden");
    this.tip.replaceChildren();
  }
}
