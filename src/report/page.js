// Builds the page from the data in it.

import { Chart } from "./chart.js";
import { diagnosticsCard } from "./diagnostics.js";
import { element, heading } from "./dom.js";
import { numberText } from "./numbers.js";
import { reloadRegularly, restoreControls } from "./reloading.js";
import { runTable } from "./run_table.js";
import { samplesCard } from "./samples.js";
import { sweepCard } from "./sweep_plots.js";

const data = JSON.parse(document.getElementById("data").textContent);
const palette = ["#2563eb", "#ea580c", "#16a34a", "#c026d3", "#0891b2", "#dc2626", "#ca8a04", "#7c3aed"];
const sharedStart = startOfAll(data.runs.map((run) => run.cells[0]));
const runs = data.runs.map((run, i) => ({
  ...run,
  name: run.cells[0].slice(sharedStart.length),
  curves: new Map(run.curves),
  baselines: new Map(run.baselines),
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

function redraw(focus = null) {
  for (const chart of charts) {
    chart.focus = focus;
    if (chart.isInView) chart.draw();
  }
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
  const lineOf = (run) => ({ run, baseline: run.baselines.get(metric), ...run.curves.get(metric) });
  const lines = runs.filter((run) => run.curves.has(metric)).map(lineOf);
  const canvas = element("canvas", { role: "img", ariaLabel: `${metric} by step` });
  const chart = new Chart(canvas, lines);
  chart.isNoisy = metric !== "lr" && (!metric.startsWith("metrics/") || metric.startsWith("metrics/train/"));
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

  const box = element("input", { type: "checkbox", ariaLabel: `${metric} on a log scale` });
  box.onchange = () => {
    chart.isLog = box.checked;
    chart.draw();
  };
  const title = heading(metric, lines.some((line) => line.low) ? "means of neighbouring steps" : "");
  return element("section", {}, element("header", {}, title, element("label", {}, box, " log scale")), canvas);
}

function smoothingChoice() {
  const slider = element("input", { type: "range", max: 0.99, step: 0.01, value: 0, ariaLabel: "Smoothing" });
  slider.oninput = () => {
    for (const chart of charts) chart.smoothing = chart.isNoisy ? slider.valueAsNumber : 0;
    redraw();
  };
  return element("label", {}, "smoothing ", slider);
}

function axisChoice() {
  if (!runs.some((run) => run.stepsAnEpoch > 0)) return "";
  const box = element("input", { type: "checkbox", id: "by-epoch", ariaLabel: "By epoch" });
  box.onchange = () => {
    for (const chart of charts) chart.isByEpoch = box.checked;
    redraw();
  };
  return element("label", {}, box, " by epoch");
}

const count = runs.length === 1 ? "1 run" : `${runs.length} runs${sharedStart && `, named ${sharedStart}…`}`;
document.title = `${data.title} · trainctl`;
document.body.append(
  element("header", {}, element("h1", {}, data.title, element("small", {}, count)), smoothingChoice(), axisChoice()),
  runTable(data.columns, runs, redraw),
  sweepCard(data.columns, data.keys, runs),
  element("div", { id: "charts" }, ...data.metrics.map(chartCard)),
  data.leavesMetricsOut ? element("p", {}, "Further metrics are in each run's metrics.jsonl.") : "",
  diagnosticsCard(runs),
  samplesCard(data.gallery),
  tip,
);
restoreControls();
if (data.reloads) reloadRegularly(() => !tip.hidden);
addEventListener("resize", () => redraw());
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
