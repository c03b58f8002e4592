// The score against each key that varies.

import { element, heading } from "./dom.js";
import { numberText } from "./numbers.js";
import { axisAround, categoryAxis, Plot } from "./plot.js";
import { metricName } from "./run_table.js";

const mostSweepPlots = 12;

function cellText(cell) {
  return typeof cell === "number" ? numberText(cell) : cell || "none";
}

function sweepPlot(key, goal, points) {
  const values = points.map((point) => point.value);
  const names = [...new Set(values.map(cellText))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  if (names.length < 2) return [];
  const isNumeric = values.every((value) => typeof value === "number");
  const scores = points.map((point) => point.score);
  const across = isNumeric ? axisAround(key, values, true) : categoryAxis(key, names);
  const plot = new Plot(across, axisAround(metricName(goal), scores, false));
  for (const { run, value, score } of points.toReversed()) {
    const place = { cx: plot.x(isNumeric ? value : cellText(value)), cy: plot.y(score) };
    const look = { r: run.isBest ? 6 : 4, fill: run.colour, class: run.isBest ? "best" : "" };
    plot.mark("circle", { ...place, ...look }, `${run.name}: ${numberText(score)} at ${cellText(value)}`);
  }
  return [plot.svg];
}

/** It shows the runs that are judged by the first one's metric. */
export function sweepCard(columns, keys, runs) {
  const { goal } = runs[0];
  const cell = (run, name) => run.cells[columns.indexOf(name)];
  const scored = runs.filter((run) => run.goal === goal && typeof cell(run, goal) === "number");
  const pointsFor = (key) => scored.map((run) => ({ run, value: cell(run, key), score: cell(run, goal) }));
  const plots = keys.flatMap((key) => sweepPlot(key, goal, pointsFor(key)));
  if (plots.length === 0) return "";
  const note = plots.length > mostSweepPlots ? `the first ${mostSweepPlots} of ${plots.length} keys` : "";
  const shown = element("div", { className: "figures" }, ...plots.slice(0, mostSweepPlots));
  return element("section", { id: "sweep" }, heading("The score against each key", note), shown);
}
