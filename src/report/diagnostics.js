// Where one run's model is wrong, as its best evaluation shows.

import { element, heading } from "./dom.js";
import { numberText } from "./numbers.js";
import { linearAxis, Plot } from "./plot.js";

function sumOf(counts) {
  return counts.reduce((sum, count) => sum + count, 0);
}

function percent(part, whole) {
  return whole > 0 ? `${((100 * part) / whole).toFixed(1)}%` : "";
}

function figure(className, title, { label, batch }, content, note = "") {
  const place = `${label} at step ${numberText(batch)}${note && `; ${note}`}`;
  return element("figure", { className }, element("figcaption", {}, heading(title), place), content);
}

function shownClasses({ classes, of }) {
  return of > classes.length ? `the ${classes.length} most confused of ${of} classes` : "";
}

function classScores(view) {
  const heads = ["class", "precision", "recall", "F1", "samples"].map((name) => element("th", {}, name));
  const body = view.rows.map((row, label) => {
    const [hits, samples, predicted] = [row[label], sumOf(row), view.predicted[label]];
    const scores = [percent(hits, predicted), percent(hits, samples), percent(2 * hits, samples + predicted)];
    const cells = [...scores, numberText(samples)].map((text) => element("td", {}, text));
    return element("tr", {}, element("th", { scope: "row" }, view.classes[label]), ...cells);
  });
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...body));
  return figure("classes", "Precision and recall", view, table, shownClasses(view));
}

function confusionMatrix(view) {
  const { classes, rows, of } = view;
  const columns = of > classes.length ? [...classes, "(others)"] : classes;
  const className = columns.some((name) => name.length > 4) ? "upright" : "";
  const heads = columns.map((name) => element("th", { scope: "col" }, element("span", { className }, name)));
  const body = rows.map((row, truth) => {
    const total = sumOf(row) || 1;
    const cells = row.map((count, guess) => {
      const title = `${classes[truth]} taken for ${columns[guess]}: ${percent(count, total)}`;
      const cell = element("td", { title }, count > 0 ? numberText(count) : "");
      cell.style.background = `rgb(var(${truth === guess ? "--good" : "--bad"}) / ${0.6 * Math.sqrt(count / total)})`;
      return cell;
    });
    return element("tr", {}, element("th", { scope: "row" }, classes[truth]), ...cells);
  });
  const head = element("thead", {}, element("tr", {}, element("th"), ...heads));
  const table = element("table", {}, head, element("tbody", {}, ...body));
  return figure("confusion", "Confusion", view, table, "rows are true classes, and columns predicted ones");
}

function precisionRecallCurve(view) {
  const plot = new Plot(linearAxis("recall", 0, 1), linearAxis("precision", 0, 1), 380, 340);
  // As steps, whose area is the average precision.
  const corners = view.points.flatMap((point, i) => [[view.points[i - 1]?.[0] ?? 0, point[1]], point]);
  plot.line("curve", corners);
  return figure("precision-recall", "Precision against recall", view, plot.svg, `for ${view.positiveClass}`);
}

function predictedAgainstTrue(view) {
  const { low, high, bins, counts } = view;
  const plot = new Plot(linearAxis("true", low, high), linearAxis("predicted", low, high), 454, 420);
  const edge = (bin) => low + ((high - low) * bin) / bins;
  const span = (bin) => `${numberText(edge(bin))} to ${numberText(edge(bin + 1))}`;
  const most = Math.max(...counts.map(([, , count]) => count));
  const size = { width: plot.x(edge(1)) - plot.x(low), height: plot.y(low) - plot.y(edge(1)) };
  for (const [truth, guess, count] of counts) {
    const place = { x: plot.x(edge(truth)), y: plot.y(edge(guess + 1)), opacity: 0.2 + 0.8 * Math.sqrt(count / most) };
    plot.mark("rect", { ...place, ...size }, `${numberText(count)}: true ${span(truth)}, predicted ${span(guess)}`);
  }
  const diagonal = [low, high].map((value) => [value, value]);
  plot.line("guide", diagonal);
  return figure("regression", "Predicted against true", view, plot.svg, "darker cells have more samples");
}

function figuresOf(run) {
  return [
    ...run.confusions.map(classScores),
    ...run.plots.filter((view) => view.points).map(precisionRecallCurve),
    ...run.plots.filter((view) => view.counts).map(predictedAgainstTrue),
    ...run.confusions.map(confusionMatrix),
  ];
}

export function diagnosticsCard(runs) {
  const diagnosed = runs.filter((run) => run.confusions.length + run.plots.length > 0);
  if (diagnosed.length === 0) return "";
  const figures = element("div", { className: "figures" });
  const options = diagnosed.map((run) => element("option", { value: run.name }, run.name));
  const choice = element("select", { ariaLabel: "Run", hidden: runs.length === 1 }, ...options);
  choice.onchange = () => figures.replaceChildren(...figuresOf(diagnosed[Math.max(choice.selectedIndex, 0)]));
  choice.onchange();
  return element("section", { id: "mistakes" }, element("header", {}, heading("Mistakes"), choice), figures);
}
