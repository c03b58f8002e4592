// Builds the page from the data in it. Users' names enter only as text nodes and attribute values.

import { Chart, numberText } from "./chart.js";

const data = JSON.parse(document.getElementById("data").textContent);
const palette = ["#2563eb", "#ea580c", "#16a34a", "#c026d3", "#0891b2", "#dc2626", "#ca8a04", "#7c3aed"];
const sharedStart = startOfAll(data.runs.map((run) => run.cells[0]));
const runs = data.runs.map((run, i) => ({
  ...run,
  name: run.cells[0].slice(sharedStart.length),
  curves: new Map(run.curves),
  colour: palette[i] ?? `hsl(${(i * 137.5) % 360} 65% ${42 + (i % 3) * 8}%)`,
  isShown: true,
}));
const charts = [];
const tip = element("div", { id: "tip", hidden: true });

/** The words that all names begin with, as a sweep's do. They would push what differs out of sight. */
function startOfAll(names) {
  let start = names.length > 1 ? names[0].slice(0, -1) : "";
  while (!names.every((name) => name.startsWith(start) && name !== start)) start = start.slice(0, -1);
  return /^.{7,}[_/]/s.exec(start)?.[0] ?? "";
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function redraw(focus = null) {
  for (const chart of charts) {
    chart.focus = focus;
    if (chart.isInView) chart.draw();
  }
}

function tableCell(value) {
  const isNumber = typeof value === "number";
  return element("td", { className: isNumber ? "number" : "", title: value }, isNumber ? numberText(value) : value);
}

/** Numbers come before text, and empty cells last, in either direction. */
function compareCells(a, b, sign) {
  const group = (cell) => (cell === "" ? 2 : Number(typeof cell !== "number"));
  return group(a) - group(b) || sign * (typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true }));
}

function runTable() {
  const show = (some, isShown) => {
    for (const run of some) run.isShown = run.box.checked = isShown;
    redraw();
  };
  for (const run of runs) {
    run.box = element("input", { type: "checkbox", checked: true, ariaLabel: `Show ${run.name}` });
    run.box.style.accentColor = run.colour;
    run.box.onchange = () => show([run], run.box.checked);
    run.row = element(
      "tr",
      { onmouseenter: () => redraw(run) },
      element("td", {}, run.box),
      ...run.cells.map(tableCell),
    );
    run.row.cells[1].textContent = run.name;
    if (run.error) run.row.cells[2].title = run.error;
  }
  const body = element("tbody", { onmouseleave: () => redraw() }, ...runs.map((run) => run.row));

  const sortBy = (column) => {
    const sign = heads[column].ariaSort === "ascending" ? -1 : 1;
    for (const head of heads) head.ariaSort = null;
    heads[column].ariaSort = sign > 0 ? "ascending" : "descending";
    const sorted = [...runs].sort((a, b) => compareCells(a.cells[column], b.cells[column], sign));
    body.append(...sorted.map((run) => run.row));
  };
  const heads = data.columns.map((name, column) => {
    const className = runs.some((run) => typeof run.cells[column] === "number") ? "number" : "";
    const button = element("button", { title: name, onclick: () => sortBy(column) }, name.replace(/^metrics\//, ""));
    return element("th", { className }, button);
  });
  const all = element("input", { type: "checkbox", checked: true, ariaLabel: "Show all" });
  all.onchange = () => show(runs, all.checked);
  const head = element("thead", {}, element("tr", {}, element("th", {}, all), ...heads));
  return element("section", { id: "runs" }, element("table", {}, head, body));
}

function tipRow({ line, index }) {
  const dot = element("span", {}, "● ");
  dot.style.color = line.run.colour;
  const texts = [`step ${numberText(line.step[index])}`, numberText(line.mean[index] ?? Number.NaN)];
  if (line.low) texts.push(`(${numberText(line.low[index])} to ${numberText(line.high[index])})`);
  const cells = texts.map((text) => element("td", { className: "number" }, text));
  return element("tr", {}, element("td", {}, dot, line.run.name), ...cells);
}

function hover(chart, event) {
  const points = chart.pointsAt(event.offsetX, event.offsetY).slice(0, 8);
  chart.focus = points[0]?.line.run;
  chart.draw(points);
  tip.replaceChildren(element("table", {}, ...points.map(tipRow)));
  tip.hidden = points.length === 0;
  const tipOffset = (pointer, size, room) =>
    Math.max(0, pointer + size + 32 < room ? pointer + 16 : pointer - size - 16);
  tip.style.left = `${tipOffset(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${tipOffset(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

function chartCard(metric) {
  const lines = runs.filter((run) => run.curves.has(metric)).map((run) => ({ run, ...run.curves.get(metric) }));
  const canvas = element("canvas", { role: "img", ariaLabel: `${metric} by step` });
  const chart = new Chart(canvas, lines);
  charts.push(chart);
  canvas.onpointermove = (event) => hover(chart, event);
  canvas.onpointerleave = () => {
    tip.hidden = true;
    redraw();
  };
  new IntersectionObserver((entries) => {
    chart.isInView = entries.at(-1).isIntersecting;
    if (chart.isInView) chart.draw();
  }).observe(canvas);

  const box = element("input", { type: "checkbox" });
  box.onchange = () => {
    chart.isLog = box.checked;
    chart.draw();
  };
  const note = lines.some((line) => line.low) ? [element("small", {}, "means of neighbouring steps")] : [];
  const title = element("h2", {}, metric, ...note);
  return element("section", {}, element("header", {}, title, element("label", {}, box, " log scale")), canvas);
}

function matrix({ label, batch, classes, rows, of }) {
  const columns = of > classes.length ? [...classes, "(others)"] : classes;
  const className = columns.some((name) => name.length > 4) ? "upright" : "";
  const heads = columns.map((name) => element("th", { scope: "col" }, element("span", { className }, name)));
  const body = rows.map((row, truth) => {
    const total = row.reduce((sum, count) => sum + count, 0);
    const cells = row.map((count, guess) => {
      const share = count / (total || 1);
      const title = `${classes[truth]} taken for ${columns[guess]}: ${(100 * share).toFixed(1)}%`;
      const cell = element("td", { title }, count > 0 ? numberText(count) : "");
      cell.style.background = `rgb(var(${truth === guess ? "--good" : "--bad"}) / ${0.6 * Math.sqrt(share)})`;
      return cell;
    });
    return element("tr", {}, element("th", { scope: "row" }, classes[truth]), ...cells);
  });
  const part = of > classes.length ? `; the ${classes.length} most confused of ${of} classes` : "";
  return element(
    "table",
    {},
    element("caption", {}, `${label} at step ${numberText(batch)}${part}`),
    element("thead", {}, element("tr", {}, element("th"), ...heads)),
    element("tbody", {}, ...body),
  );
}

function confusionCard() {
  const classifiers = runs.filter((run) => run.confusions.length > 0);
  if (classifiers.length === 0) return "";
  const matrices = element("div", { id: "matrices" });
  const options = classifiers.map((run) => element("option", {}, run.name));
  const choice = element("select", { ariaLabel: "Run", hidden: runs.length === 1 }, ...options);
  choice.onchange = () => matrices.replaceChildren(...classifiers[choice.selectedIndex].confusions.map(matrix));
  choice.onchange();
  const title = element(
    "h2",
    {},
    "Confusion",
    element("small", {}, "rows are true classes, and columns predicted ones"),
  );
  return element("section", {}, element("header", {}, title, choice), matrices);
}

function axisChoice() {
  if (!runs.some((run) => run.stepsAnEpoch > 0)) return "";
  const box = element("input", { type: "checkbox", id: "by-epoch" });
  box.onchange = () => {
    for (const chart of charts) chart.isByEpoch = box.checked;
    redraw();
  };
  return element("label", {}, box, " by epoch");
}

const count = runs.length === 1 ? "1 run" : `${runs.length} runs${sharedStart && `, named ${sharedStart}…`}`;
document.title = `${data.title} · trainctl`;
document.body.append(
  element("header", {}, element("h1", {}, data.title, element("small", {}, count)), axisChoice()),
  runTable(),
  element("div", { id: "charts" }, ...data.metrics.map(chartCard)),
  data.leavesMetricsOut ? element("p", {}, "Further metrics are in each run's metrics.jsonl.") : "",
  confusionCard(),
  tip,
);
addEventListener("resize", () => redraw());
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
