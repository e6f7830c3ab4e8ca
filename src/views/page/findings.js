/* A card for each finding: its chart with the fitted rate, what keeps its blocks, its source and its stacks. */

const OPEN_FINDINGS = 4;
/** A stack is cut to this many lines until the reader asks for it whole. */
const SHORT_STACK_FRAMES = 8;

/**
 * A line at a rate, over the span that was measured. Paused time is no part of a rate.
 * @param {Finding} finding
 * @param {number} rate
 * @returns {Curve}
 */
function fittedLine(finding, rate) {
  const first = nearestPoint(finding.fromMs), last = nearestPoint(finding.untilMs);
  let bytes = finding.grown[first] ?? 0;
  return run.ms.map((ms, point) => {
    if (point < first || point > last) return null;
    if (point > first) bytes += (rate * (ms - run.ms[point - 1]) * (1 - (finding.paused[point] ?? 0))) / MINUTE_MS;
    return bytes;
  });
}

/** @type {(finding: Finding) => Chart} */
function chartOf(finding) {
  const [low, middle, high] = [finding.low, finding.rate, finding.high].map((rate) => fittedLine(finding, rate));
  const most = highest([finding.grown, high]), peak = highest([finding.peak]);
  /** @type {Series[]} */
  const series = [
    { tone: finding.verdict, name: "Piled up", values: finding.grown, filled: true },
    { tone: "fit", name: "Fitted rate", values: middle, band: [low, high], meaning: "shaded over its 95% range" },
  ];
  if (finding.peak.some((bytes, point) => (bytes ?? 0) - (finding.grown[point] ?? 0) > most / 20))
    series.unshift({ tone: "peak", name: "All its blocks", meaning: peak > 1.5 * most ? `up to ${sayBytes(peak)}` : "",
      values: finding.peak, filled: true });
  /* The peaks may leave the frame, so that they cannot flatten the growth. */
  return { label: "The finding's bytes over time", height: 210, series, paused: finding.paused,
    most: Math.max(most, Math.min(peak, 1.5 * most)) };
}

/** A fleet's hosts have no common time, so their rates are set side by side.
 * @type {(finding: Finding) => HTMLElement} */
function hostsOf({ hosts, hostCount }) {
  const rows = hosts.map(({ name, rate }) => html("tr", {},
    html("td", { class: "host" }, name),
    html("td", { class: "bar" }, html("div", { style: `width: ${(100 * rate) / hosts[0].rate}%` })),
    html("td", { class: "number" }, sayRate(rate))));
  return html("div", {},
    html("h3", {}, hostCount > hosts.length ? `The fastest ${hosts.length} of ${sayCount(hostCount)} hosts` : "By host"),
    html("table", {}, ...rows));
}

/** @type {(source: Source) => Child[]} */
function sourceOf({ changed, first, line, lines }) {
  if (!changed && !lines.length) return [];
  const indent = Math.min(...lines.map((text) => text.search(/\S/)).filter((column) => column >= 0));
  return [
    html("h3", {}, "Source"),
    changed
      ? html("p", { class: "hint" }, "Its source file has changed since the run began.")
      : html("pre", { class: "source scrolls", tabindex: 0 }, ...lines.map((text, i) =>
          html("div", { "data-line": first + i, class: first + i === line ? "here" : "" }, text.slice(indent)))),
  ];
}

/** Starts without the allocators, containers and runtime, which seldom explain a leak.
 * @type {(stack: Stack) => HTMLElement} */
function framesOf(stack) {
  const items = stack.frames.map((number, at) => {
    const place = run.places[number];
    return html("li", { class: at === stack.site ? "here" : place.minor ? "minor" : "" }, placeName(place));
  });
  const telling = items.filter((item) => item.className !== "minor");
  const site = Math.max(telling.indexOf(items[stack.site]), 0);
  const short = telling.slice(Math.max(site - SHORT_STACK_FRAMES / 2, 0)).slice(0, SHORT_STACK_FRAMES);
  const list = html("ol", {}, ...short);
  if (short.length < items.length) {
    const button = html("button", { type: "button" }, `Show all ${items.length} frames`);
    button.addEventListener("click", () => {
      list.replaceChildren(...items);
      list.parentElement?.querySelector("summary")?.focus();
    });
    list.append(html("li", {}, button));
  }
  return list;
}

/** The innermost frame that sets a stack apart from the ones listed above it.
 * @type {(stack: Stack, above: Stack[]) => Place} */
function distinctPlace(stack, above) {
  const seen = new Set(above.flatMap((each) => each.frames));
  const telling = stack.frames.filter((number) => !run.places[number].minor);
  return run.places[[...telling, ...stack.frames].find((number) => !seen.has(number)) ?? telling[0] ?? stack.frames[0]];
}

/** @type {(finding: Finding) => Child[]} */
function stacksOf({ stacks = [], stackCount = 0 }) {
  if (!stackCount) return [];
  return [
    html("h3", {}, `${stackCount > 1 ? "Stacks" : "Stack"}, innermost call first`),
    ...stacks.map((stack, i) => stackCount === 1
      ? html("div", { class: "stack" }, framesOf(stack))
      : html("details", { class: "stack", ...(!i && { open: "" }) },
          html("summary", {}, html("b", {}, sayRate(stack.rate)), ` through ${distinctPlace(stack, stacks.slice(0, i)).name}`),
          framesOf(stack))),
    stackCount > stacks.length &&
      html("p", { class: "hint" }, "The flame graph has the slower stacks too."),
  ];
}

/** A row of boxes, from the root of a path to the finding's own blocks. Lost blocks have no root.
 * @type {(kept: Kept, site: Place) => HTMLElement} */
function pathOf({ words, isLost, isCycle, steps }, site) {
  /** @type {(classes: string, label: string, ...content: Child[]) => HTMLElement} */
  const box = (classes, label, ...content) => html("li", { class: classes }, html("div", {}, html("small", {}, label), ...content));
  const boxes = steps.map((step) => box(isCycle ? "cycle" : "", isCycle ? "on a cycle" : step.kind, placeName({ ...step, minor: false })));
  if (isCycle && steps.length) boxes[boxes.length - 1].append(html("span", { class: "back" }, `↩ ${steps[0].name}`));
  return html("figure", { class: "path" },
    html("figcaption", {}, words),
    (isLost || steps.length > 0) && html("ol", {},
      isLost && box("none", "roots", html("code", {}, "no pointer")),
      ...boxes,
      box("blocks", "blocks from", placeName(site))));
}

/** @type {(finding: Finding) => string} */
function sayRange({ low, high }) {
  const [from, to] = [low, high].map((rate) => sayBytes(rate * run.clock.rateFactor, true).split(" "));
  return `${from[1] === to[1] ? from[0] : from.join(" ")} to ${to.join(" ")}${run.clock.rateUnit}`;
}

/** A card is filled when it is first opened.
 * @param {HTMLDetailsElement} card */
function openCard(card) {
  const number = Number(card.dataset.finding), finding = run.findings[number - 1];
  card.open = true;
  if (card.children.length > 1) return;
  const facts = html("div", {},
    html("dl", {},
      figure("95% range", sayRange(finding)),
      finding.blocks > 0 && figure("Blocks", sayCount(finding.blocks * run.clock.rateFactor) + run.clock.rateUnit),
      run.isDifference && figure("Gained", sayBytes(finding.grewBy)),
      figure("Held", sayBytes(finding.held))));
  /* What keeps its blocks is drawn instead. */
  const remarks = finding.remarks.split("\n").filter((line) => line && !finding.kept.some(({ words }) => line.trim().startsWith(words)));
  const code = html("div", {},
    ...remarks.map((line) => html("p", {}, line)),
    ...sourceOf(finding.source), ...stacksOf(finding),
    finding.hasStacks && html("p", {},
      html("a", { class: "to-flame", href: `#flame&finding=${number}&weight=growth&search=&zoom=` }, "Show only this finding in the flame graph")));
  card.append(...finding.kept.map((kept) => pathOf(kept, run.places[finding.place])), html("div", { class: "body" }, facts, code));
  if (finding.hostCount) facts.append(hostsOf(finding));
  else new Plot(facts).show(chartOf(finding));
}

function showFindings() {
  const section = find("#findings");
  section.hidden = !run.findings.length;
  run.findings.forEach((finding, i) => {
    const card = furnish(document.createElement("details"), { class: `finding card ${finding.verdict}`, id: `finding-${i + 1}`, "data-finding": i + 1 }, [
      html("summary", {}, html("b", { class: "rate" }, sayRate(finding.rate)), badge(finding.verdict),
        finding.kind !== "malloc" && html("span", { class: "badge kind" }, finding.kind), placeName(run.places[finding.place])),
    ]);
    section.append(card);
    card.addEventListener("toggle", () => card.open && openCard(card));
    if (i < OPEN_FINDINGS) openCard(card);
  });
  if (run.findingCount > run.findings.length)
    section.append(html("p", { class: "hint" },
      `These are the fastest ${run.findings.length} of ${sayCount(run.findingCount)}. With --limit 0, each gets a card.`));
}
