/* The verdict, and the order in which the page is put together. */

/** @returns {Child[]} One sentence, for a reader who goes no further. */
function leadSentence() {
  const [first] = run.findings;
  if (!first) return [];
  return [
    run.findingCount > 1 && "The fastest, ",
    html("a", { href: "#finding-1" }, placeName(run.places[first.place])),
    run.findingCount > 1 && ",",
    first.verdict === "leak" ? " leaks " : " grows by ",
    html("b", {}, sayRate(first.rate)),
    run.isDifference ? `, and gained ${sayBytes(first.grewBy)} between the snapshots.` : ` and holds ${sayBytes(first.held)}.`,
  ];
}

function showVerdict() {
  furnish(find("h1"), { class: run.outcome }, [html("strong", {}, capitalised(run.verdict)), run.subject && ` in ${run.subject}`]);
  furnish(find("#lead"), {}, [...leadSentence(), " ", run.opening]);
  find("#figures").append(...run.figures.map(([label, value]) => figure(label, value)));
  furnish(find("footer"), {}, [
    run.source && `Read from a ${run.source} profile. `,
    run.startUnixMs > 0 && `The run began on ${sayDate(run.startUnixMs)}. `,
    `Written by heaptrend ${run.version}. A kB is 1,000 bytes.`,
  ]);
}

function showRemarks() {
  const section = find("#remarks"), remarks = paragraphs(run.remarks);
  section.hidden = !remarks.length;
  section.querySelector("ul").append(...remarks.map((text) => html("li", {}, text)));
  /* With no finding, these are the reasons for the verdict. */
  if (!run.findings.length) find("#timeline").before(section);
}

function showComparison() {
  if (!run.baseline) return;
  const { outcome, pairings } = run.baseline;
  /** @type {(title: string, rate: ?number) => HTMLElement} */
  const cell = (title, rate) => numberCell(title, rate === null ? "–" : sayRate(rate));
  find("#comparison").hidden = false;
  find("#comparison table").hidden = !pairings.length;
  find("#comparison tbody").append(...pairings.map(({ change, before, after, place }) =>
    html("tr", {}, html("td", {}, badge(change)), cell("Before", before), cell("After", after),
      html("td", { class: "site" }, placeName(place)))));
  furnish(find("#comparison .card"), {}, [
    !pairings.length && html("p", {}, "Neither run has a finding."),
    outcome === "too-early" && html("p", {}, "The first run has no verdict, so what reads as new may have been there."),
  ]);
}

function offerThemes() {
  const button = find("#theme"), system = matchMedia("(prefers-color-scheme: dark)");
  const { style } = document.documentElement;
  const other = () => ((style.colorScheme ? style.colorScheme === "dark" : system.matches) ? "light" : "dark");
  const label = () => (button.textContent = `${capitalised(other())} theme`);
  button.addEventListener("click", () => {
    style.colorScheme = other();
    label();
  });
  system.addEventListener("change", label);
  label();
}

async function main() {
  const plain = find("#plain"), report = plain.textContent.replace(/\n.*$/, "");
  plain.remove();
  find("#page").hidden = false;
  offerThemes();
  copyOnClick(find("#copy-report"), () => report);
  showVerdict();
  showComparison();
  showTimeline();
  showFindings();
  showRemarks();
  await Promise.all([showFlame(data("stack")), showSites(data("site"))]);
  for (const card of document.querySelectorAll("#flame .card, #sites .card"))
    if (run.sitesNote) card.append(html("p", { class: "hint" }, run.sitesNote));
  for (const link of document.querySelectorAll("nav a"))
    link.toggleAttribute("hidden", find(link.getAttribute("href") ?? "").hidden);
  followAddress();
  for (const section of document.querySelectorAll("[aria-busy]")) section.removeAttribute("aria-busy");
}

main();
