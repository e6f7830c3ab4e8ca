/* The flame graph: its boxes, zoom, search and keys. It hangs from the top, as a page scrolls. */

/** @typedef {{branch: Branch, left: number, width: number, element?: HTMLElement}} Box  In shares of the graph's width. */

const ROW_HEIGHT = 22;
const LEAST_BOX_PIXELS = 3;
const LEAST_LABEL_PIXELS = 28;
/** Slivers would stretch the page, so they fade out this far below the last label. A zoom shows the rest. */
const SLIVER_ROWS = 6;
const MOST_BOXES = 2000;

/** @type {Object<string, string>} What the width of a box stands for. */
const WIDTHS = {
  change: "how much its live bytes changed between the two snapshots, either of which may have caught a peak",
  growth: "the share of the findings' growth that comes through it",
  live: "the bytes that it holds at the end",
  peak: "the bytes that it held when the heap was at its peak",
  allocated: "all that it allocated, freed or not",
};

class Flame {
  /** @param {Stacks} stacks */
  constructor(stacks) {
    this.stacks = stacks;
    this.element = find("#boxes");
    this.weight = stacks.weights[0];
    /** @type {?Uint8Array} By function. */
    this.matches = null;
    /** @type {Box[]} By depth, then from the left. */
    this.boxes = [];
    /** @type {Tree} */
    this.tree = new Tree(stacks, { name: "", after: new Float64Array() }, false, null, 0);
    this.zoomed = this.current = this.tree.root;
  }

  /** Keeps the zoom, as far as the new tree has the same path. */
  rebuild() {
    const inverted = find("#inverted").checked;
    const path = inverted === this.tree.inverted ? this.zoomPath() : [];
    this.tree = new Tree(this.stacks, this.weight, inverted, find("#only-matches").checked ? this.matches : null,
      Number(find("#finding").value));
    this.explain();
    this.zoomAlong(path);
  }

  /** @returns {number[]} The functions from beneath the root to the one that is zoomed in on. */
  zoomPath() {
    return this.pathTo(this.zoomed).slice(1).map((branch) => branch.name);
  }

  /** @param {number[]} path */
  zoomAlong(path) {
    let branch = this.tree.root;
    for (const [depth, name] of path.entries())
      if (depth === branch.depth) branch = this.tree.children(branch).find((child) => child.name === name) ?? branch;
    this.zoom(branch);
  }

  /** @type {(branch: Branch) => Branch[]} */
  pathTo(branch) {
    return branch.parent ? [...this.pathTo(branch.parent), branch] : [branch];
  }

  /** @param {Branch} branch */
  zoom(branch) {
    this.zoomed = this.current = branch;
    find("#unzoom").disabled = !branch.parent;
    this.draw();
  }

  /** @type {(least: number) => Box[]} Stops short once there are too many. */
  layOut(least) {
    const boxes = this.pathTo(this.zoomed).map((branch) => ({ branch, left: 0, width: 1 }));
    for (let i = boxes.length - 1; i < boxes.length && boxes.length <= MOST_BOXES; i++) {
      let { left } = boxes[i];
      for (const branch of this.tree.visibleChildren(boxes[i].branch, least * this.zoomed.width)) {
        boxes.push({ branch, left, width: branch.width / this.zoomed.width });
        left += branch.width / this.zoomed.width;
      }
    }
    return boxes;
  }

  draw() {
    const pixels = Math.max(this.element.clientWidth, 100), { root } = this.tree;
    let least = LEAST_BOX_PIXELS / pixels;
    while ((this.boxes = this.layOut(least)).length > MOST_BOXES) least *= 1.5;
    const labelled = this.boxes.findLast((box) => box.width * pixels >= LEAST_LABEL_PIXELS)?.branch.depth ?? 0;
    const end = this.boxes.findIndex((box) => box.branch.depth > labelled + SLIVER_ROWS);
    if (this.element.classList.toggle("fades", end >= 0)) this.boxes.length = end;
    /* The zoomed box and its callers wrap their names. The others stand in rows, in the padding beneath. */
    this.element.style.paddingBottom = `${this.rowsBeneath(this.zoomed) * ROW_HEIGHT}px`;
    this.element.replaceChildren(...(root.width
      ? this.boxes.map((box, i) => (box.element = this.drawBox(box, i, pixels)))
      : [html("p", {}, this.matches && find("#only-matches").checked ? "No stack matches." : "No stack has any of this weight.")]));
    const matched = this.matches && this.tree.matching(this.matches);
    find("#matched").value = !matched ? "" : matched.width ? `Matching stacks: ${this.figuresOf(matched)}` : "No match";
    this.select(this.current);
  }

  /** @type {(branch: Branch) => number} */
  rowsBeneath(branch) {
    return this.boxes[this.boxes.length - 1].branch.depth - branch.depth;
  }

  /** @type {(box: Box, number: number, pixels: number) => HTMLElement} */
  drawBox({ branch, left, width }, number, pixels) {
    const { name, depth, before, after } = branch, { matches } = this;
    const isMatch = matches && (name === REST ? branch.members.some((stack) => this.tree.has(stack, matches, depth - 1)) : matches[name]);
    const tone = isMatch ? "match" : this.weight.before ? (after >= before ? "more" : "less") : this.stacks.tones[name] ?? "plumbing";
    return html("div", {
      class: `${tone} ${name === REST ? "rest" : depth < this.zoomed.depth ? "ancestor" : depth === this.zoomed.depth ? "zoomed" : ""}`,
      style: `bottom: ${this.rowsBeneath(branch) * ROW_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%;` +
        `--strength: ${Math.min((100 * Math.abs(after - before)) / branch.width, 100).toFixed(0)}%`,
      "data-box": number,
    }, width * pixels >= LEAST_LABEL_PIXELS && name !== REST && this.nameOf(branch));
  }

  /** @type {(branch: Branch) => string} */
  nameOf({ name }) {
    const finding = find("#finding").value;
    if (name === ALL) return finding ? `The stacks of finding ${finding}` : "All stacks";
    return name === REST ? "Functions too narrow to draw" : this.stacks.names[name];
  }

  /** @type {(value: number) => string} */
  say(value) {
    return this.weight.name === "growth" ? sayRate(value) : sayBytes(value);
  }

  /** @type {(branch: Branch) => string} */
  figuresOf({ before, after, width, parent }) {
    return this.weight.before
      ? `${signed(after - before, (value) => this.say(value))}, from ${this.say(before)} to ${this.say(after)}`
      : this.say(width) + (parent ? `, ${sayShare(width / this.tree.root.width)}` : "");
  }

  /** @param {Branch} branch */
  describe(branch) {
    find("#selected").replaceChildren(...(branch.width
      ? [html("b", {}, this.figuresOf(branch)), " · ", placeName({ name: this.nameOf(branch), position: this.stacks.files[branch.name] ?? "" })]
      : []));
  }

  /** @type {(branch: Branch) => Box | undefined} */
  boxOf(branch) {
    return this.boxes.find((box) => box.branch === branch);
  }

  /** @param {Branch} branch */
  select(branch) {
    this.element.querySelector(".current")?.classList.remove("current");
    this.current = this.boxOf(branch) ? branch : this.zoomed;
    this.boxOf(this.current)?.element?.classList.add("current");
    this.describe(this.current);
  }

  explain() {
    const { before, name } = this.weight;
    const rows = this.tree.inverted
      ? "The top row has the functions that allocate, and beneath each are its callers."
      : "Each box is a function, and beneath it are the functions that it calls.";
    const width = `Its width is ${WIDTHS[name]}${before && name !== "change" ? ", in whichever run had more" : ""}.`;
    find("#flame h2").textContent = before ? "Differential flame graph" : "Flame graph";
    find("#reading").textContent = `${rows} ${width} Click a box to zoom in.`;
    const keys = before
      ? [["more", "More than before"], ["less", "Less than before"], ["plumbing", "The same, on balance"]]
      : [["culprit", "A finding's site"], ["own", "The program"], ["library", "System libraries"], ["plumbing", "Allocators and runtime"]]
          .filter(([tone]) => this.stacks.tones.includes(tone));
    find("#flame-legend").replaceChildren(...keys.map(([tone, text]) => legendItem(tone, text)));
  }

  search() {
    /* A site may be pasted with its line, and a box stands for all of its function's lines. */
    const query = find("#search").value.trim().replace(/(?<=\S):\d+$/, ""), fits = matcherOf(query), { names, files } = this.stacks;
    this.matches = query ? Uint8Array.from(names, (name, i) => +fits(`${name} ${files[i]}`)) : null;
    if (find("#only-matches").checked) this.rebuild();
    else this.draw();
  }

  /** @type {(event: Event) => Branch | undefined} */
  branchAt(event) {
    return this.boxes[Number(/** @type {HTMLElement} */ (event.target).dataset.box)]?.branch;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { current } = this, at = this.boxes.findIndex((box) => box.branch === current);
    /** @type {(box?: Box) => Branch | undefined} */
    const inRow = (box) => (box?.branch.depth === current.depth ? box.branch : undefined);
    const moves = {
      ArrowUp: current.parent,
      ArrowDown: this.boxes.find((box) => box.branch.parent === current)?.branch,
      ArrowLeft: inRow(this.boxes[at - 1]),
      ArrowRight: inRow(this.boxes[at + 1]),
    };
    if (event.altKey) return;
    if (event.key in moves) this.select(moves[/** @type {keyof moves} */ (event.key)] ?? current);
    else if (event.key === "Enter" || event.key === " ") this.zoom(current.name === REST ? this.zoomed : current);
    else if (event.key === "Escape") this.zoom(this.tree.root);
    else return;
    event.preventDefault();
    this.boxOf(this.current)?.element?.scrollIntoView({ block: "nearest" });
  }

  listen() {
    const { element } = this;
    element.addEventListener("click", (/** @type {Event} */ event) => {
      const branch = this.branchAt(event);
      if (branch && branch.name !== REST) this.zoom(branch);
    });
    element.addEventListener("pointermove", (/** @type {Event} */ event) => this.describe(this.branchAt(event) ?? this.current));
    element.addEventListener("pointerleave", () => this.describe(this.current));
    element.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => this.press(event));
    followWidth(element, () => this.draw());
    find("#unzoom").addEventListener("click", () => {
      this.zoom(this.tree.root);
      element.focus({ preventScroll: true });
    });
    find("#search").addEventListener("input", () => this.search());
    for (const id of ["#finding", "#inverted", "#only-matches"]) find(id).addEventListener("change", () => this.rebuild());
    document.addEventListener("keydown", (event) => {
      if (event.key !== "/" || /** @type {Element} */ (event.target).matches("input[type=search]")) return;
      event.preventDefault();
      find("#search").focus();
    });
  }
}

/** @param {PackedStacks} packed */
async function showFlame(packed) {
  const stacks = await unpackStacks(packed), flame = new Flame(stacks);
  const weights = stacks.weights.filter(({ after, before }) => after.some(Boolean) || before?.some(Boolean));
  const names = weights.map((weight) => weight.name);
  find("#flame").hidden = !weights.length;
  if (!weights.length) return;
  if (packed.shortened)
    find("#flame .card").append(html("p", { class: "hint" },
      "To keep this page small, the lightest stacks end in “(smaller calls)”. With --limit 0 they are kept whole."));
  run.findings.forEach(({ hasStacks, place }, i) =>
    hasStacks && find("#finding").append(html("option", { value: i + 1 }, `Finding ${i + 1}: ${run.places[place].name}`)));
  find("#finding").hidden = find("#finding").length < 2;
  flame.listen();
  const first = run.weight === "live" && names.includes("change") ? "change" : run.weight;
  offerChoices(find("#weight"), names, names.includes(first) ? first : names[0], (name) => {
    flame.weight = weights[names.indexOf(name)];
    flame.rebuild();
  }, { peak: AT_PEAK });
  ["finding", "weight", "search", "only-matches", "inverted"].forEach(keepControl);
  keepSetting("zoom", () => flame.zoomPath().join("."), (path) => flame.zoomAlong(path ? path.split(".").map(Number) : []));
}
