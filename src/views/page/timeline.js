/* The whole run: the heap and RSS, with the floor and the findings beneath their peaks. */

/** With fewer points, a peak cannot be told from the floor. */
const LEAST_FLOOR_POINTS = 8;

/** The first run's floor, at this run's moments.
 * @returns {Curve} */
function baselineFloor() {
  const { ms = [], floor = [] } = run.baseline ?? {};
  return run.ms.map((moment) => floor[ms.findIndex((each) => each >= moment)] ?? null);
}

/** @type {(timeline: Timeline) => Series[]} */
function seriesOf(timeline) {
  const [tone, name] = run.outcome === "leak" ? ["leak", "Leaked"] : ["growing", "Growing"];
  const hasFloor = run.ms.length >= LEAST_FLOOR_POINTS;
  /** @type {(Series | false)[]} */
  const all = [
    { tone: "peak", name: run.withMappings ? "Heap and mappings" : "Heap", meaning: "the most in each interval",
      values: timeline.peak, filled: true, labels: [["Peak", timeline.most], ["At the end", timeline.end]] },
    hasFloor && { tone: "floor", name: "Floor", meaning: "what stays between the peaks",
      values: timeline.floor, filled: true, labels: [["Floor", lastValue(timeline.floor)]] },
    { tone, name, meaning: "held by the findings", values: timeline.grown, filled: true, labels: [[name, lastValue(timeline.grown)]] },
    { tone: "resident", name: "RSS", meaning: "anonymous resident memory",
      values: timeline.resident, labels: [["RSS", lastValue(timeline.resident)]] },
    hasFloor && timeline === run.timelines[0] && { tone: "baseline", name: "First run's floor", values: baselineFloor() },
  ];
  return /** @type {Series[]} */ (all.filter((series) => series && highest([series.tone === "floor" ? timeline.peak : series.values]) > 0));
}

function showTimeline() {
  const picker = find("#process"), everything = seriesOf(run.timelines[0]);
  if (run.ms.length < 2 || !everything.length) {
    find("#timeline").hidden = true;
    return;
  }
  const plot = new Plot(find("#timeline-chart"));
  /** @type {Object<string, string[]>} The series that each scale must have room for. */
  const scales = { everything: [], floor: ["floor", "baseline"], findings: ["leak", "growing"] };
  let scale = "everything";
  const draw = () => {
    const timeline = run.timelines[picker.selectedIndex], series = seriesOf(timeline);
    const fitted = series.filter((each) => scales[scale].includes(each.tone));
    const most = highest(fitted.map((each) => each.values)) * 1.15 || highest(series.map((each) => each.values));
    plot.show({ label: "Memory over time", height: 300, series, paused: timeline.paused, most });
  };
  picker.append(...run.timelines.map((timeline, i) => html("option", { value: i }, timeline.name)));
  picker.hidden = run.timelines.length < 2;
  picker.addEventListener("change", draw);
  const offered = Object.keys(scales).filter((name) =>
    name === scale || everything.some((series) => scales[name].includes(series.tone) && highest([series.values])));
  find("#scale").hidden = offered.length < 2;
  offerChoices(find("#scale"), offered, scale, (name) => {
    scale = name;
    draw();
  });
  ["process", "scale"].forEach(keepControl);
}
