/* The table of all sites. Only the rows in sight are made into elements. */

/**
 * @typedef {"verdicts" | "kinds" | "names" | "positions"} TextKey
 * @typedef {"growth" | "change" | "live" | "peak" | "allocated" | "findings"} NumberKey
 * @typedef {Record<TextKey | NumberKey | "series", string> & {total: number, inclusive: boolean}} PackedSites
 * @typedef {Record<TextKey, string[]> & Record<NumberKey, Float64Array> & {series: Uint8Array}} Sites
 *     By site. `growth` is in the clock's rateUnit. `findings` counts from 1, and is 0 for any other site. `series` has several points each.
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
  const [[verdicts, kinds, names, positions], [growth, change, live, peak, allocated, findings], series] = await Promise.all([
    Promise.all([packed.verdicts, packed.kinds, packed.names, packed.positions].map(unpackLines)),
    Promise.all([packed.growth, packed.change, packed.live, packed.peak, packed.allocated, packed.findings].map(unpackNumbers)),
    unpack(packed.series),
  ]);
  return { verdicts, kinds, names, positions, growth, change, live, peak, allocated, findings, series: new Uint8Array(series) };
}

/** @type {(sites: Sites, site: number) => SVGElement} */
function sparkline({ series, names, verdicts }, site) {
  const count = series.length / names.length;
  const points = [...series.subarray(site * count, (site + 1) * count)].map((level, i) => `${(64 * i) / (count - 1)},${15 - level}`);
  return svg("svg", { class: `spark ${verdicts[site]}`, "aria-hidden": "true" }, svg("polyline", { points: points.join(" ") }));
}

/** @type {(sites: Sites, site: number) => Child[]} */
function siteCell({ names, positions, kinds, findings }, site) {
  const name = placeName({ name: names[site], position: positions[site] });
  return [
    findings[site] && findings[site] <= run.findings.length ? html("a", { href: `#finding-${findings[site]}` }, name) : name,
    kinds[site] !== "malloc" && " ", kinds[site] !== "malloc" && badge(kinds[site]),
  ];
}

/** @type {(sites: Sites, inclusive: boolean) => Column[]} */
function columnsOf(sites, inclusive) {
  /** @type {(key: NumberKey, meaning: string, say?: (bytes: number) => string) => Column} */
  const bytes = (key, meaning, say = sayBytes) =>
    ({ key, title: capitalised(key), meaning, unit: "bytes", values: sites[key], cell: (site) => [say(sites[key][site])] });
  return [
    { key: "site", title: inclusive ? "Function and its callees" : "Site", cell: (site) => siteCell(sites, site),
      values: sites.names.map((name, site) => `${name} ${sites.positions[site]}`.trimEnd()) },
    { key: "verdict", title: "Verdict", values: sites.verdicts, cell: (site) => [badge(sites.verdicts[site])] },
    { ...bytes("growth", "A finding's rate. For any other site, how its floor moved, which may be noise.",
        (value) => sayBytes(value) + run.clock.rateUnit), unit: `bytes${run.clock.rateUnit}` },
    ...(run.isDifference ? [bytes("change", "In live bytes, between the snapshots", (value) => signed(value, sayBytes))] : []),
    bytes("live", "Held at the end"),
    bytes("peak", "The most that it held"),
    bytes("allocated", "All that it allocated, freed or not"),
    { key: "trend", title: "Trend", meaning: "Its floor through the window", cell: (site) => [sparkline(sites, site)] },
  ];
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
      label.addEventListener("click", () => {
        this.direction = column === this.sorted ? -this.direction : column.unit ? -1 : 1;
        this.sorted = column;
        this.arrange();
      });
    return html("th", { class: column.unit ? "number" : "", title: column.meaning ?? "" }, label);
  }

  arrange() {
    const wanted = find("#filter").value.trim().toLowerCase(), { verdicts, kinds, findings } = this.sites;
    const { direction, sorted } = this, values = sorted.values ?? [], names = this.columns[0].values ?? [];
    this.rows = [...verdicts.keys()].filter((site) =>
      !wanted || `${names[site]} ${verdicts[site].replace("-", " ")} ${kinds[site]}`.toLowerCase().includes(wanted));
    /* As in the terminal, growth that is established comes before any that is not. */
    this.rows.sort((a, b) => direction * (
      (sorted.key === "growth" && Math.sign(findings[a]) - Math.sign(findings[b])) || +(values[a] > values[b]) - +(values[a] < values[b])));
    this.headers.forEach((header, i) =>
      (header.ariaSort = this.columns[i] !== sorted ? null : direction > 0 ? "ascending" : "descending"));
    this.shown = FIRST_ROWS;
    this.draw();
  }

  draw() {
    const shown = this.rows.slice(0, this.shown), missing = this.total - this.sites.names.length;
    find("#sites tbody").replaceChildren(...shown.map((site) => html("tr", {},
      ...this.columns.map((column) => html("td", { class: column.unit ? "number" : column.key }, ...column.cell(site))))));
    find("#more").hidden = shown.length === this.rows.length;
    find("#site-count").value = (shown.length < this.rows.length ? `${shown.length} of ` : "") + sayMany(this.rows.length, "site") +
      (missing ? `; --limit 0 adds the ${sayCount(missing)} smallest` : "");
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
  });
  copyOnClick(find("#copy-sites"), () => table.asText());
  table.arrange();
}
