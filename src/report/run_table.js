// The table of runs. The metric that a run is judged by comes first, with the score of a constant guess beside it.

import { element } from "./dom.js";
import { numberText } from "./numbers.js";

export function metricName(key) {
  return key.replace(/^metrics\//, "");
}

/** Each has a `key`, a `name`, and `of`, which gives a run's cell. */
function tableColumns(keys, runs) {
  const all = keys.map((key, index) => ({ key, name: metricName(key), of: (run) => run.cells[index] }));
  const isGoal = ({ key }) => runs.some((run) => run.goal === key);
  const withGuess = (column) => {
    const guess = { key: `${column.key} of a constant guess`, name: "constant guess", isFaint: true };
    guess.of = (run) => run.baselines.get(column.key) ?? "";
    return runs.some((run) => run.baselines.has(column.key)) ? [column, guess] : [column];
  };
  const [name, status, ...rest] = all;
  name.of = (run) => run.name;
  return [name, status, ...rest.filter(isGoal).flatMap(withGuess), ...rest.filter((column) => !isGoal(column))];
}

function tableCell(run, column) {
  const value = column.of(run);
  if (typeof value !== "number") return element("td", { title: value }, value);
  const guess = run.baselines.get(column.key);
  const title = guess === undefined ? value : `${value}; a constant guess scores ${numberText(guess)}`;
  return element("td", { className: column.isFaint ? "number faint" : "number", title }, numberText(value));
}

/** Numbers come before text, and empty cells last, in either direction. */
function compareCells(a, b, sign) {
  const group = (cell) => (cell === "" ? 2 : Number(typeof cell !== "number"));
  return group(a) - group(b) || sign * (typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true }));
}

/** `redraw` is given the run under the pointer, if there is one. */
export function runTable(keys, runs, redraw) {
  const columns = tableColumns(keys, runs);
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
      { className: run.isBest ? "best" : "", onmouseenter: () => redraw(run) },
      element("td", {}, run.box),
      ...columns.map((column) => tableCell(run, column)),
    );
    run.row.cells[1].title = run.cells[0];
    if (run.error) run.row.cells[2].title = run.error;
  }
  const body = element("tbody", { onmouseleave: () => redraw() }, ...runs.map((run) => run.row));

  const sortBy = (column, head) => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const sorted = [...runs].sort((a, b) => compareCells(column.of(a), column.of(b), sign));
    body.append(...sorted.map((run) => run.row));
  };
  const heads = columns.map((column) => {
    const head = element("th", { className: runs.some((run) => typeof column.of(run) === "number") ? "number" : "" });
    head.append(element("button", { title: column.key, onclick: () => sortBy(column, head) }, column.name));
    return head;
  });
  const all = element("input", { type: "checkbox", checked: true, ariaLabel: "Show all" });
  all.onchange = () => show(runs, all.checked);
  const head = element("thead", {}, element("tr", {}, element("th", {}, all), ...heads));
  return element("section", { id: "runs" }, element("table", {}, head, body));
}
