// Draws the timeline and the runs, and keeps a live page up to date.
//
// `draw` fills in a copy of the page as the server wrote it, by what the reader has chosen in `view`. `patch` then
// changes only what differs on the screen, so focus, selection, typed text and open details stay as they are.
// Text from the traces enters the page only as text nodes and attribute values.

const RUNS_AT_A_TIME = 50;
const COLOURS = 8;
const MARKS = { wasted: 1, failed: 2, flagged: 4, unknown: 8 };

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const UPDATE_INTERVAL = 3 * SECOND;
const UPDATE_TIMEOUT = 10 * SECOND;
const MOST_BUCKETS = 60;
const BUCKETS = [
  [SECOND, "second"], [10 * SECOND, "10 seconds"], [MINUTE, "minute"], [5 * MINUTE, "5 minutes"],
  [10 * MINUTE, "10 minutes"], [30 * MINUTE, "30 minutes"], [HOUR, "hour"], [3 * HOUR, "3 hours"],
  [12 * HOUR, "12 hours"], [DAY, "day"], [3 * DAY, "3 days"], [7 * DAY, "week"], [30 * DAY, "30 days"],
  [365 * DAY, "year"], [3650 * DAY, "10 years"],
];

const main = document.querySelector("main");
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
const view = {
  filter: "",
  offender: null,
  sortedBy: {},
  shown: { now: 5, releases: 6, offenders: 6, runs: RUNS_AT_A_TIME },
  isPrinting: false,
};
let served = read(document);

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const utc = (time) => new Date(time).toISOString().replace("T", " ").slice(0, 19);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function read(page) {
  const data = JSON.parse(page.getElementById("data").textContent);
  return { ...data, main: page.querySelector("main").cloneNode(true), time: Date.now() };
}

function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : darkSystem.matches;
}

// Timeline

function drawTimeline(section, matchingLoops) {
  const [first, last] = served.period;
  const [size, unit] = BUCKETS.find(([size]) => (last - first) / size < MOST_BUCKETS);
  const start = first - (first % size), length = Math.floor((last - start) / size) + 1;
  const tally = (loops) => {
    const counts = Array(length).fill(0);
    for (const loop of loops.filter(({ time }) => time >= start)) counts[Math.floor((loop.time - start) / size)]++;
    return counts;
  };
  const all = tally(served.runs.flatMap((run) => run.loops)), matching = tally(matchingLoops), top = Math.max(...all);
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
  const chart = section.querySelector("#chart");
  chart.replaceChildren(...buckets);
  chart.dataset.top = number(top);
  chart.ariaLabel = `Loops per ${unit}. The peak is ${number(top)}, at ${utc(start + all.indexOf(top) * size)} UTC.`;
  section.querySelector("#bucket").textContent = `per ${unit}, UTC${served.live ? ", in the runs listed below" : ""}`;
  section.hidden = false;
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

function drawLoop({ text }) {
  const content = text.content.map(([label, words]) => {
    const block = element("pre", "", words);
    block.dataset.label = label;
    return block;
  });
  const nextStep = text.nextStep && element("span", "next-step", text.nextStep);
  return element("div", "loop", element("b", "", text.title), " ", text.reason, nextStep, element("small", "", text.place), ...content);
}

function drawTrace({ text, link }) {
  const id = text.trace && element("code", "", text.trace);
  return link ? Object.assign(element("a", "", id), { href: link, target: "_blank", rel: "noreferrer" }) : id;
}

function drawRun(run) {
  const { text } = run;
  const heading = element("div", "heading",
    element("span", "", element("b", "", text.agent), text.service),
    element("span", `outcome ${run.outcome}`, text.outcome),
    text.budget && element("span", "outcome budget", text.budget),
    element("span", "", text.steps),
    drawTrace(run));
  const about = element("div", "about",
    text.last && element("b", "", text.last),
    text.waste && element("span", "", text.waste),
    ...text.about.map(([label, value]) => element("span", "", `${label} `, element("code", "", value))));
  const card = element("article", "run", heading, about, ...drawStrip(run), ...run.loops.map(drawLoop));
  card.dataset.key = run.key;
  card.tabIndex = -1;
  return card;
}

// The page

const howManyOf = (name) => (view.isPrinting ? Infinity : view.shown[name]);
const isChosen = (loop) => !view.offender || loop.offender === view.offender.key;

function matchingRuns() {
  const words = view.filter.toLowerCase().split(/\s+/).filter(Boolean);
  const searchText = (run) =>
    [run, ...run.loops].map(({ text }) => Object.values(text)).concat(run.strip.tools).flat(Infinity).join("\n").toLowerCase();
  return served.runs
    .filter((run) => !view.offender || run.loops.some(isChosen))
    .filter((run) => words.every((word) => (run.searchText ??= searchText(run)).includes(word)));
}

function drawCards(page, name, runs) {
  const list = page.querySelector(`#${name}`);
  for (const run of runs.slice(0, howManyOf(name))) list.append(drawRun(run));
  page.querySelector(`#more-${name}`).hidden = runs.length <= howManyOf(name);
  list.closest("section").hidden = false;
}

function drawTable(page, name) {
  const table = page.querySelector(`#${name}`), column = view.sortedBy[name];
  if (!table) return;
  const rows = [...table.tBodies[0].rows];
  if (column) {
    rows.sort((one, other) => other.dataset[column] - one.dataset[column]);
    table.tBodies[0].replaceChildren(...rows);
    for (const button of table.querySelectorAll("[data-sort]")) {
      button.parentNode.ariaSort = button.dataset.sort === column ? "descending" : null;
    }
  }
  rows.forEach((row, index) => {
    row.hidden = index >= howManyOf(name);
    row.tabIndex = -1;
    if (row.dataset.key === view.offender?.key) row.querySelector("button").ariaPressed = "true";
  });
  page.querySelector(`#more-${name}`).hidden = rows.length <= howManyOf(name);
}

function drawRunList(page) {
  const find = (id) => page.querySelector(`#${id}`), runs = matchingRuns(), measure = view.sortedBy.offenders;
  let order = served.live ? "open ones first, then the latest" : "worst first";
  if (measure in served.runs[0].waste) {
    runs.sort((one, other) => other.waste[measure] - one.waste[measure]);
    order = `by wasted ${measure}`;
  }
  const all = number(served.runs.length);
  find("matches").textContent = runs.length < served.runs.length ? `${number(runs.length)} of ${all} match` : `${all}, ${order}`;
  find("filter").defaultValue = view.filter;
  find("chosen").hidden = !view.offender;
  find("chosen").textContent = view.offender ? `${view.offender.label} ×` : "";
  drawCards(page, "runs", runs);
  if (find("timeline") && served.period[1]) drawTimeline(find("timeline"), runs.flatMap((run) => run.loops).filter(isChosen));
}

function draw() {
  const page = served.main.cloneNode(true);
  Object.assign(page.querySelector("#theme"), { hidden: false, textContent: isDark() ? "Light theme" : "Dark theme" });
  if (served.live) page.querySelector("#updated").textContent = `· updated ${utc(served.time).slice(11)} UTC`;
  if (page.querySelector("#now")) drawCards(page, "now", served.runs.filter((run) => run.outcome === "looping"));
  drawTable(page, "releases");
  drawTable(page, "offenders");
  if (served.runs.length) drawRunList(page);
  const focused = document.activeElement;
  patch(main, page);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // A node that is moved loses the focus.
}

/** Makes `node` look like `wanted`. A child is kept if a wanted one has the same tag, and the same id, key or class. */
function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = wanted.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (name === "style") node.style.cssText = value; // The page's security policy forbids setting the attribute.
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const keyOf = (child) => `${child.nodeName} ${child.id || child.dataset?.key || child.className}`;
  const unused = Map.groupBy(node.childNodes, keyOf);
  const children = [...wanted.childNodes].map((child) => {
    const kept = unused.get(keyOf(child))?.shift();
    if (kept) patch(kept, child);
    return kept ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  // Moving a node would end a selection in it, so the others move around the one that the reader is using.
  const inUse = children.find((child) => child.contains(getSelection().anchorNode) || child.contains(document.activeElement));
  let next = node.firstChild;
  for (const child of children) {
    if (child === next || child === inUse) next = child.nextSibling;
    else node.insertBefore(child, next);
  }
}

// What the reader does

function showMore(name) {
  const before = view.shown[name], list = byId(name).tBodies?.[0] ?? byId(name);
  view.shown[name] += list.matches("tbody") ? Infinity : RUNS_AT_A_TIME;
  draw();
  list.children[before].focus();
}

function chooseOffender(row) {
  const label = `${row.querySelector("button").textContent}: ${row.querySelector("code").textContent}`;
  view.offender = row.dataset.key === view.offender?.key ? null : { key: row.dataset.key, label };
  draw();
  if (!view.offender) return;
  byId("browser").scrollIntoView();
  byId("chosen").focus();
}

main.onclick = (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  if (button.dataset.more) return showMore(button.dataset.more);
  if (button.matches("#offenders .link")) return chooseOffender(button.closest("tr"));
  if (button.dataset.sort) view.sortedBy[button.closest("table").id] = button.dataset.sort;
  if (button.id === "theme") document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  if (button.id === "chosen") {
    view.offender = null;
    byId("filter").focus();
  }
  draw();
};

main.oninput = (event) => {
  view.filter = event.target.value;
  view.shown.runs = RUNS_AT_A_TIME;
  draw();
};

onbeforeprint = () => {
  const closed = main.querySelectorAll("details:not([open])");
  const setPrinting = (isPrinting) => {
    view.isPrinting = isPrinting;
    for (const details of closed) details.open = isPrinting;
    draw();
  };
  setPrinting(true);
  onafterprint = () => setPrinting(false);
};

// Staying up to date

/** Draws again, and scrolls so that what the reader is looking at stays where it is on the screen. */
function drawInPlace() {
  const isInView = (node) => {
    const { top, bottom } = node.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  // The toolbar sticks to the top of the screen, and so says nothing of the place once the list has scrolled under it.
  const isAnchor = (node) => isInView(node) && !(node.closest(".toolbar") && byId("browser").getBoundingClientRect().top < 0);
  const candidates = [...main.querySelectorAll(":focus"), ...main.querySelectorAll("h2, .run, #figures")];
  const tops = candidates.filter(isAnchor).map((node) => [node, node.getBoundingClientRect().top]);
  // The list must not end before a card that is being read, however many new runs have come above it.
  const reading = tops.map(([node]) => node.closest("#runs .run")?.dataset.key).filter(Boolean);
  view.shown.runs = Math.max(view.shown.runs, matchingRuns().findLastIndex((run) => reading.includes(run.key)) + 1);
  draw();
  const [anchor, top] = tops.find(([node]) => node.isConnected) ?? [];
  if (anchor && scrollY > 0) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

function showStale(why) {
  const notice = `Out of date: ${why}. This is how things stood at ${utc(served.time)} UTC. Trying again.`;
  if (byId("stale").textContent !== notice) byId("stale").textContent = notice;
  byId("stale").hidden = false;
  document.title = "Out of date · Live loops";
}

async function update() {
  // The address is rebuilt because `fetch` refuses one with a password in it.
  const answer = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(UPDATE_TIMEOUT) });
  if (!answer.ok) return showStale(`the server answers with status ${answer.status}`);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  // A proxy may answer with a page of its own, and a newer release of `serve` with another script.
  if (!page.getElementById("data")) return showStale("something other than serve answers");
  const scriptOf = (root) => root.querySelector("script[type=module]").textContent;
  if (scriptOf(page) !== scriptOf(document)) return location.reload();
  served = read(page);
  byId("stale").hidden = true;
  document.title = page.title;
  drawInPlace();
}

async function keepUpToDate() {
  for (;;) {
    await new Promise((wake) => {
      setTimeout(wake, UPDATE_INTERVAL);
      document.onvisibilitychange = wake;
    });
    if (!document.hidden) await update().catch(() => showStale("serve does not answer"));
  }
}

darkSystem.onchange = draw;
draw();
if (served.live) keepUpToDate();
