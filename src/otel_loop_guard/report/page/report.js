// Draws the timeline and the runs. Text from the traces enters the page only as text nodes and attribute values.

const RUNS_AT_A_TIME = 50;
const ROWS_AT_FIRST = 6;
const LOOPING_AT_THE_TOP = 3;
const COLOURS = 8;
const OUTCOMES = { stuck: "ended stuck", looping: "looping now" };
const MARKS = { wasted: 1, failed: 2, flagged: 4, unknown: 8 };

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const RELOAD_INTERVAL = 10 * SECOND;
const MOST_BUCKETS = 60;
const BUCKETS = [
  [SECOND, "second"], [10 * SECOND, "10 seconds"], [MINUTE, "minute"], [5 * MINUTE, "5 minutes"],
  [10 * MINUTE, "10 minutes"], [30 * MINUTE, "30 minutes"], [HOUR, "hour"], [3 * HOUR, "3 hours"],
  [12 * HOUR, "12 hours"], [DAY, "day"], [3 * DAY, "3 days"], [7 * DAY, "week"], [30 * DAY, "30 days"],
  [365 * DAY, "year"], [3650 * DAY, "10 years"],
];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const utc = (time) => new Date(time).toISOString().replace("T", " ").slice(0, 19);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// Theme

function setUpTheme() {
  const button = byId("theme"), root = document.documentElement, system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const label = () => (button.textContent = isDark() ? "Light theme" : "Dark theme");
  button.onclick = () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    history.replaceState({ theme: root.dataset.theme }, ""); // The choice then outlasts a reload.
    label();
  };
  if (history.state?.theme) root.dataset.theme = history.state.theme;
  system.onchange = label;
  label();
  button.hidden = false;
}

// Timeline

function drawTimeline(matchingLoops) {
  const times = data.runs.flatMap((run) => run.loops.map((loop) => loop.time)).filter(Boolean), last = data.period[1];
  // A live page has only the latest runs, so earlier times would falsely look free of loops.
  const first = data.live ? Math.min(last, ...times) : data.period[0];
  const [size, unit] = BUCKETS.find(([size]) => (last - first) / size < MOST_BUCKETS);
  const start = first - (first % size), length = Math.floor((last - start) / size) + 1;
  const tally = (loops) => {
    const counts = Array(length).fill(0);
    for (const loop of loops.filter(({ time }) => time)) counts[Math.floor((loop.time - start) / size)]++;
    return counts;
  };
  const all = tally(data.runs.flatMap((run) => run.loops)), matching = tally(matchingLoops), top = Math.max(...all);
  const bar = (className, value) => {
    const node = element("i", className);
    node.style.height = value ? `max(2px, ${(100 * value) / top}%)` : 0;
    return node;
  };
  const [from, to] = size >= DAY ? [0, 10] : size >= HOUR ? [5, 16] : size >= MINUTE ? [11, 16] : [11, 19];
  const labelEvery = [1, 2, 3, 6, 12].find((step) => length / step <= 8);

  const buckets = all.map((total, index) => {
    const time = start + index * size, tick = time / size / labelEvery;
    const label = Number.isInteger(tick) && element("span", tick % 2 ? "minor" : "", utc(time).slice(from, to));
    const bucket = element("div", "bucket", bar("", total - matching[index] && total), bar("matching", matching[index]), label);
    const share = matching[index] < total ? `${number(matching[index])} of ` : "";
    bucket.title = `${utc(time)} UTC: ${share}${count(total, "loop")}`;
    return bucket;
  });
  const chart = byId("chart");
  chart.replaceChildren(...buckets);
  chart.dataset.top = number(top);
  chart.ariaLabel = `Loops per ${unit}. The peak is ${number(top)}, at ${utc(start + all.indexOf(top) * size)} UTC.`;
  byId("bucket").textContent = `per ${unit}, UTC${data.live ? ", in the runs listed below" : ""}`;
  byId("timeline").hidden = false;
}

// Runs

/** For each signature that is known and comes more than once: its colour, letter and number of calls. */
function repeats({ signatures, marks, tools }) {
  const calls = tools.map(() => 0);
  signatures.forEach((signature, at) => (calls[signature] += marks[at] & MARKS.unknown ? 0 : 1));
  const found = new Map();
  calls.forEach((times, signature) => {
    const rank = found.size, letter = rank < 26 ? String.fromCharCode(65 + rank) : String(rank + 1);
    if (times > 1) found.set(signature, { colour: `c${rank % COLOURS}`, letter, times });
  });
  return found;
}

function drawStrip({ strip }) {
  const repeated = repeats(strip);
  const cells = strip.signatures.map((signature, at) => {
    const marks = Object.keys(MARKS).filter((name) => strip.marks[at] & MARKS[name]), repeat = repeated.get(signature);
    const cell = element("i", ["call", repeat?.colour, ...marks].join(" "), marks.includes("unknown") ? "?" : repeat?.letter);
    cell.title = [`${strip.unit[0].toUpperCase()}${strip.unit.slice(1)} ${strip.first + at}: ${strip.tools[signature]}`, ...marks].join(", ");
    return cell;
  });
  const before = strip.first - 1, after = strip.total - before - cells.length;
  const tools = [...repeated].map(([signature, { colour, letter, times }]) =>
    element("li", "", element("i", `call ${colour}`, letter), element("code", "", strip.tools[signature]), ` ×${times}`));
  return [
    element("div", "strip",
      before && element("small", "", `${number(before)} earlier`),
      ...cells,
      after && element("small", "", `${number(after)} later`)),
    element("ul", "tools", ...tools),
  ];
}

function drawLoop(loop) {
  const content = ["arguments", "result"].filter((name) => loop[name] !== null).map((name) => {
    const block = element("pre", "", loop[name]);
    block.dataset.label = name;
    return block;
  });
  const place = [loop.time ? `Flagged at ${utc(loop.time)} UTC` : "Flagged", loop.span && `in span ${loop.span}`, loop.evidence].filter(Boolean).join(", ");
  return element("div", "loop", element("b", "", `${loop.title}.`), " ", loop.reason, element("small", "", place), ...content);
}

function drawTrace({ trace, link }) {
  const id = trace && element("code", "", trace);
  return link ? Object.assign(element("a", "", id), { href: link, target: "_blank", rel: "noreferrer" }) : id;
}

function drawRun(run) {
  const steps = count(run.strip.total, run.strip.unit);
  const heading = element("div", "heading",
    element("span", "", element("b", "", run.agent), ` in ${run.service}`),
    element("span", `outcome ${run.outcome}`, OUTCOMES[run.outcome] ?? run.outcome),
    run.overBudget && element("span", "outcome budget", "over budget"),
    element("span", "", run.loops.length ? `${number(run.strip.wasted)} of ${steps} wasted` : steps),
    drawTrace(run));
  const about = Object.entries(run.about).map(([label, value]) => element("span", "", `${label} `, element("code", "", value)));
  if (run.loops.length) about.unshift(element("span", "", run.waste));
  return element("article", "run", heading, about.length && element("div", "about", ...about), ...drawStrip(run), ...run.loops.map(drawLoop));
}

/** Whoever opens a live page wants these first, and the list of all runs is far down. */
function drawLoopingNow() {
  const looping = data.runs.filter((run) => run.outcome === "looping"), section = byId("now");
  section.append(...looping.slice(0, LOOPING_AT_THE_TOP).map(drawRun));
  if (looping.length > LOOPING_AT_THE_TOP) {
    const link = Object.assign(element("a", "", "the others are under Runs"), { href: "#browser" });
    section.querySelector("small").append(`the ${LOOPING_AT_THE_TOP} oldest; `, link);
  }
  section.hidden = !looping.length;
}

// Filtering

const offenderRows = [...document.querySelectorAll("#offenders tbody tr")];
let chosenOffender = null;
let matchingRuns = [];

function searchText(run) {
  const loops = run.loops.flatMap((loop) => [loop.code, loop.title, loop.pattern, loop.span, loop.arguments, loop.result]);
  const tools = run.loops.length ? [] : run.strip.tools;
  return [run.trace, run.service, run.agent, run.outcome, run.overBudget ? "over budget" : "", ...Object.values(run.about), ...tools, ...loops].join("\n").toLowerCase();
}

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const isChosen = (loop) => chosenOffender === null || loop.offender === chosenOffender;
  matchingRuns = data.runs.filter((run) =>
    (chosenOffender === null || run.loops.some(isChosen)) && words.every((word) => (run.text ??= searchText(run)).includes(word)));
  const some = matchingRuns.length < data.runs.length;
  byId("matches").textContent = some ? `${number(matchingRuns.length)} of ${number(data.runs.length)} match` : `${number(data.runs.length)}, ${data.live ? "open ones first, then the latest" : "worst first"}`;
  byId("runs").replaceChildren();
  showMoreRuns();
  if (byId("timeline") && data.period.length) drawTimeline(matchingRuns.flatMap((run) => run.loops).filter(isChosen));
}

function showMoreRuns() {
  const list = byId("runs"), shown = list.childElementCount;
  list.append(...matchingRuns.slice(shown, shown + RUNS_AT_A_TIME).map(drawRun));
  byId("more-runs").hidden = list.childElementCount === matchingRuns.length;
}

function choose(offender) {
  chosenOffender = offender === chosenOffender ? null : offender;
  offenderRows.forEach((row, index) => (row.querySelector("button").ariaPressed = String(index === chosenOffender)));
  const row = offenderRows[chosenOffender], chip = byId("chosen");
  chip.hidden = !row;
  chip.textContent = row ? `${row.querySelector("button").textContent}: ${row.querySelector("code").textContent} ×` : "";
  applyFilter();
  if (row) byId("browser").querySelector(".key").scrollIntoView({ block: "nearest" });
}

function foldTable(rows, button) {
  const showFirst = (shown) => {
    rows.forEach((row, index) => (row.hidden = index >= shown));
    button.hidden = rows.length <= shown;
  };
  button.onclick = () => showFirst(Infinity);
  showFirst(ROWS_AT_FIRST);
}

function setUpOffenders() {
  offenderRows.forEach((row, index) => (row.querySelector("button").onclick = () => choose(index)));
  foldTable(offenderRows, byId("all-offenders"));
}

function setUpRuns() {
  byId("filter").oninput = applyFilter;
  byId("chosen").onclick = () => choose(null);
  byId("more-runs").onclick = showMoreRuns;
  byId("browser").hidden = false;
  applyFilter();
}

function reloadWhileUntouched() {
  let unfolded = false;
  addEventListener("click", (event) => (unfolded ||= Boolean(event.target.closest(".more, summary"))));
  setInterval(() => {
    const inUse = unfolded || chosenOffender !== null || byId("filter")?.value || !getSelection().isCollapsed;
    if (!inUse && !document.hidden) location.reload();
  }, RELOAD_INTERVAL);
}

setUpTheme();
if (data.live) {
  drawLoopingNow();
  reloadWhileUntouched();
}
if (byId("releases")) foldTable([...byId("releases").tBodies[0].rows], byId("all-releases"));
if (offenderRows.length) setUpOffenders();
if (data.runs.length) setUpRuns();
