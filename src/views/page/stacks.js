/*
 * The stacks behind the flame graph. A node is opened only when it is wide enough to draw, so the
 * work follows what is on the screen and not the size of the whole tree.
 */

/**
 * @typedef {{name: string, after: string, before?: string}} PackedWeight
 * @typedef {{names: string, files: string, tones: string, shared: string, lengths: string,
 *     frames: string, findings: string, weights: PackedWeight[], shortened: boolean}} PackedStacks
 * @typedef {{name: string, after: Float64Array, before?: Float64Array}} Weight  By stack.
 * @typedef {{names: string[], files: string[], tones: string[], starts: Uint32Array,
 *     frames: Uint32Array, findings: Uint32Array, weights: Weight[]}} Stacks
 *     Stack i is frames[starts[i]] up to frames[starts[i + 1]], outermost first.
 *     findings[i] is the number of the card that it belongs to, or 0.
 *
 * @typedef {object} Branch
 * @property {number} name  A function's number, or ALL or REST.
 * @property {number} depth  The root's is 0.
 * @property {?Branch} parent
 * @property {number[]} members  Stacks.
 * @property {number} width
 * @property {number} before
 * @property {number} after
 * @property {Branch[]} [children]  Widest first.
 */

const ALL = -1, REST = -2;

/** Each packed stack lists only the frames that it does not share with the one before.
 * @type {(packed: PackedStacks) => Promise<Stacks>} */
async function unpackStacks(packed) {
  const [[names, files, tones], [shared, lengths, own, findings], weights] = await Promise.all([
    Promise.all([packed.names, packed.files, packed.tones].map(unpackLines)),
    Promise.all([packed.shared, packed.lengths, packed.frames, packed.findings].map(async (text) =>
      new Uint32Array(await unpack(text)))),
    Promise.all(packed.weights.map(async ({ name, after, before }) =>
      ({ name, after: await unpackNumbers(after), before: before ? await unpackNumbers(before) : undefined }))),
  ]);
  const starts = new Uint32Array(lengths.length + 1);
  lengths.forEach((length, i) => (starts[i + 1] = starts[i] + length));
  const frames = new Uint32Array(starts[lengths.length]);
  for (let i = 0, next = 0; i < lengths.length; i++)
    for (let at = 0; at < lengths[i]; at++)
      frames[starts[i] + at] = at < shared[i] ? frames[starts[i - 1] + at] : own[next++];
  return { names, files, tones, starts, frames, findings, weights };
}

/** The stacks as a tree, from one end and by one weight. */
class Tree {
  /**
   * @param {Stacks} stacks
   * @param {Weight} weight
   * @param {boolean} inverted
   * @param {?Uint8Array} required  By function. If given, a stack must have one of them.
   * @param {number} finding  Unless it is 0, a stack must be this finding's.
   */
  constructor(stacks, weight, inverted, required, finding) {
    const { starts, frames, tones, findings } = stacks, { after, before } = weight;
    this.stacks = stacks;
    this.weight = weight;
    this.inverted = inverted;
    /* Two runs' stacks take the larger width, so that one which has gone is still there to see. */
    this.widths = !before ? after : after.map((value, i) =>
      weight.name === "change" ? Math.abs(value - before[i]) : Math.max(value, before[i]));
    /* Otherwise the inverted graph would begin with little but operator new. */
    this.ends = starts.slice(1).map((end, i) => {
      let last = end;
      while (inverted && last > starts[i] && tones[frames[last - 1]] === "plumbing") last--;
      return last > starts[i] ? last : end;
    });
    this.root = this.branch(ALL, null);
    for (let stack = 0; stack < after.length; stack++)
      if (this.widths[stack] > 0 && (!finding || findings[stack] === finding) && (!required || this.has(stack, required, 0)))
        this.add(this.root, stack);
  }

  /** @type {(name: number, parent: ?Branch) => Branch} */
  branch(name, parent) {
    return { name, parent, depth: parent ? parent.depth + 1 : 0, members: [], width: 0, before: 0, after: 0 };
  }

  /** @type {(branch: Branch, stack: number) => void} */
  add(branch, stack) {
    branch.members.push(stack);
    branch.width += this.widths[stack];
    branch.after += this.weight.after[stack];
    if (this.weight.before) branch.before += this.weight.before[stack];
  }

  /** The function that follows `depth` others, or ALL past the stack's end.
   * @type {(stack: number, depth: number) => number} */
  nameAt(stack, depth) {
    const start = this.stacks.starts[stack], end = this.ends[stack];
    return depth >= end - start ? ALL : this.stacks.frames[this.inverted ? end - 1 - depth : start + depth];
  }

  /** @type {(stack: number, functions: Uint8Array, fromDepth: number) => boolean} */
  has(stack, functions, fromDepth) {
    for (let depth = fromDepth, name; (name = this.nameAt(stack, depth)) !== ALL; depth++)
      if (functions[name]) return true;
    return false;
  }

  /** All the stacks that have one of these functions, as one branch.
   * @type {(functions: Uint8Array) => Branch} */
  matching(functions) {
    const sum = this.branch(REST, this.root);
    for (const stack of this.root.members) if (this.has(stack, functions, 0)) this.add(sum, stack);
    return sum;
  }

  /** @type {(parent: Branch) => Branch[]} */
  children(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<number, Branch>} */
    const byName = new Map();
    let child = this.branch(ALL, parent);
    for (const stack of parent.members) {
      const name = this.nameAt(stack, parent.depth);
      if (name === ALL) continue;
      if (name !== child.name) byName.set(name, (child = byName.get(name) ?? this.branch(name, parent)));
      this.add(child, stack);
    }
    return (parent.children = [...byName.values()].sort((a, b) => b.width - a.width));
  }

  /** The children of at least this width, and then one branch for all the others.
   * @type {(parent: Branch, least: number) => Branch[]} */
  visibleChildren(parent, least) {
    const all = this.children(parent), wide = all.filter((child) => child.width >= least);
    const rest = { ...this.branch(REST, parent), children: [] };
    for (let i = wide.length; i < all.length; i++) for (const stack of all[i].members) this.add(rest, stack);
    return rest.width >= least / 2 ? [...wide, rest] : wide;
  }
}
