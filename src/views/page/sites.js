/* The table of all sites. Only the rows in sight are made into elements. */

/**
 * @typedef {"verdicts" | "kinds" | "names" | "positions"} TextKey
 * @typedef {"growth" | "grown" | "change" | "live" | "peak" | "atPeak" | "allocated" | "findings"} NumberKey
 * @typedef {Record<TextKey | NumberKey | "series", string> & {total: number, inclusive: boolean}} PackedSites
 * @typedef {Record<TextKey, string[]> & Record<NumberKey, Float64Array> & {series: Uint8Array}} Sites
 *     By site. `findings` counts from 1. It, `grown` and `growth` are 0 for a site that is no finding.
 *     `growth` is in the clock's rateUnit. `series` has several points each.
 *
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {(site: number) => Child[]} cell
 * @property {string[] | Float64Array} [values]  To sort by, and to copy.
 * @property {string} [unit]  Of numbers.
 * @property {string} [meaning]
 */

const FIRST_ROWS = 15, MORE_ROWS = 200;

/** @type {(packed: PackedSites) => Promise<Sites>} */
async function unpackSites(packed) {
  const [[verdicts, kinds, names, positions], [growth, grown, change, live, peak, atPeak, allocated, findings], series] = await Promise.all([
    Promise.all([packed.verdicts, packed.kinds, packed.names, packed.positions].map(unpackLines)),
    Promise.all([packed.growth, packed.grown, packed.change, packed.live, packed.peak, packed.atPeak, packed.allocated, packed.findings]
      .map(unpackNumbers)),
    unpack(packed.series),
  ]);
  return { verdicts, kinds, names, positions, growth, grown, change, live, peak, atPeak, allocated, findings, series: new Uint8Array(series) };
}

/** @type {(sites: Sites, site: number) => SVGElement} */
function sparkline({ series, names, verdicts }, site) {
  const count = series.length / names.length;
  const points = [...series.subarray(site * count, (site + 1) * count)].map((level, i) => `${(64 * i) / (count - 1)},${15 - level}`);
  return svg("svg", { class: `spark ${verdicts[site]}`, "aria-hidden": "true" }, svg("polyline", { points: points.join(" ") }));
}

/** Most blocks come from malloc, so only the other kinds are named.
 * @type {(sites: Sites, site: number) => string} */
const shownKind = ({ kinds }, site) => (kinds[site] === "malloc" ? "" : kinds[site]);

/** @type {(sites: Sites, site: number) => Child[]} */
function siteCell(sites, site) {
  const { names, positions, findings } = sites, kind = shownKind(sites, site);
  const name = placeName({ name: names[site], position: positions[site] });
  return [
    findings[site] && findings[site] <= run.findings.length ? html("a", { href: `#finding-${findings[site]}` }, name) : name,
    kind && " ", kind && badge(kind),
  ];
}

/** @type {(sites: Sites, inclusive: boolean) => Column[]} */
function columnsOf(sites, inclusive) {
  /** @type {(key: NumberKey, title: string, meaning: string, say?: (bytes: number, site: number) => string) => Column} */
  const bytes = (key, title, meaning, say = (value) => sayBytes(value)) =>
    ({ key, title, meaning, unit: "bytes", values: sites[key], cell: (site) => [say(sites[key][site], site)] });
  /** @type {(unit: string) => (bytes: number, site: number) => string} */
  const ofFinding = (unit) => (value, site) => (sites.findings[site] ? sayBytes(value) + unit : "–");
  const hasFindings = sites.findings.some(Boolean), { rateUnit } = run.clock;
  /** @type {(Column | false)[]} */
  const columns = [
    { key: "site", title: inclusive ? "Function and its callees" : "Site", cell: (site) => siteCell(sites, site),
      values: sites.names.map((name, site) => `${name} ${sites.positions[site]}`.trimEnd()) },
    { key: "verdict", title: "Verdict", values: sites.verdicts, cell: (site) => [badge(sites.verdicts[site])] },
    hasFindings && { ...bytes("growth", "Growth", "A finding's rate", ofFinding(rateUnit)), unit: `bytes${rateUnit}` },
    hasFindings && run.isDifference && bytes("grown", "Gained", "What a finding piled up between the snapshots", ofFinding("")),
    run.isDifference && bytes("change", "Change with peaks", "In all its live bytes. Either snapshot may have caught a peak.",
      (value) => signed(value, sayBytes)),
    bytes("live", "Live", "What it held at the end. For a finding, what had piled up."),
    bytes("peak", "Own peak", "The most that it held at any one time"),
    bytes("atPeak", AT_PEAK, "What it held when the whole heap was largest, as in the flame graph"),
    bytes("allocated", "Allocated", "All that it allocated, freed or not"),
    { key: "trend", title: "Trend", meaning: "Its floor through the window", cell: (site) => [sparkline(sites, site)] },
  ];
  return columns.filter((column) => column !== false);
}

/** A spreadsheet would run a cell that starts as a formula does, or join cells at a quote.
 * @type {(value: string | number) => string} */
const asCell = (value) => (typeof value === "string" && /^\s*[-=+@"]/.test(value) ? `'${value}` : String(value));

class SiteTable {
  /**
   * @param {Sites} sites
   * @param {PackedSites} packed
   */
  constructor(sites, packed) {
    this.sites = sites;
    this.total = packed.total;
    this.columns = columnsOf(sites, packed.inclusive);
    /* Without a finding there is no column of growth, and the first figure is the change or the live bytes. */
    this.sorted = this.columns.find((column) => column.key === run.ranking) ?? this.columns[2];
    this.direction = -1;
    this.shown = FIRST_ROWS;
    /** @type {number[]} The sites that pass the filter, in order. */
    this.rows = [];
    this.headers = this.columns.map((column) => this.header(column));
    find("#sites thead tr").append(...this.headers);
  }

  /** @type {(column: Column) => HTMLElement} */
  header(column) {
    const label = column.values ? html("button", { type: "button" }, column.title) : html("span", {}, column.title);
    if (column.values)
      label.addEventListener("click", () => this.sort(column.key, column === this.sorted ? -this.direction : column.unit ? -1 : 1));
    return html("th", { class: column.unit ? "number" : "", title: column.meaning ?? "" }, label);
  }

  /** @type {(key: string, direction: number) => void} */
  sort(key, direction) {
    const column = this.columns.find((each) => each.key === key && each.values);
    if (!column) return;
    this.sorted = column;
    this.direction = direction;
    this.arrange();
  }

  arrange() {
    const fits = matcherOf(find("#filter").value), { verdicts, live } = this.sites;
    const { direction, sorted } = this, values = sorted.values ?? [], names = this.columns[0].values ?? [];
    this.rows = [...verdicts.keys()].filter((site) => fits(`${names[site]} ${shownKind(this.sites, site)} ${verdicts[site]}`));
    this.rows.sort((a, b) => direction * (+(values[a] > values[b]) - +(values[a] < values[b])) || live[b] - live[a]);
    this.headers.forEach((header, i) =>
      (header.ariaSort = this.columns[i] !== sorted ? null : direction > 0 ? "ascending" : "descending"));
    this.shown = FIRST_ROWS;
    this.draw();
  }

  draw() {
    const shown = this.rows.slice(0, this.shown), missing = this.total - this.sites.names.length;
    find("#sites tbody").replaceChildren(...shown.map((site) => html("tr", {},
      ...this.columns.map((column) =>
        column.unit ? numberCell(column.title, ...column.cell(site)) : html("td", { class: column.key }, ...column.cell(site))))));
    find("#more").hidden = shown.length === this.rows.length;
    find("#site-count").value = (shown.length < this.rows.length ? `${shown.length} of ` : "") + sayMany(this.rows.length, "site") +
      (missing ? `; --limit 0 adds ${sayCount(missing)} more` : "");
  }

  /** @returns {string} Every row that passes the filter, with tabs between the cells. */
  asText() {
    const columns = this.columns.filter((column) => column.values);
    return [
      columns.map(({ title, unit }) => (unit ? `${title} (${unit})` : title)),
      ...this.rows.map((site) => columns.map((column) => asCell(column.values?.[site] ?? ""))),
    ].map((cells) => `${cells.join("\t")}\n`).join("");
  }
}

/** @param {PackedSites} packed */
async function showSites(packed) {
  const table = new SiteTable(await unpackSites(packed), packed);
  find("#sites").hidden = !packed.total;
  find("#filter").addEventListener("input", () => table.arrange());
  find("#more").addEventListener("click", () => {
    table.shown += MORE_ROWS;
    table.draw();
    /* The button may be gone, and the reader goes on from the first new row. */
    furnish(find("#sites tbody").rows[table.shown - MORE_ROWS], { tabindex: -1 }, []).focus();
  });
  copyOnClick(find("#copy-sites"), () => table.asText());
  table.arrange();
  keepControl("filter");
  keepSetting("sort", () => `${table.direction < 0 ? "-" : ""}${table.sorted.key}`,
    (value) => table.sort(value.replace(/^-/, ""), value.startsWith("-") ? -1 : 1));
}
