// A small plot in SVG, with two labelled axes.

import { svgElement } from "./dom.js";
import { logTicks, roundTicks, shortText } from "./numbers.js";

/** An axis has a `title`, its `ticks` as [value, text], and `share`, which is 0 at its start and 1 at its end. */
export function linearAxis(title, low, high) {
  const ticks = roundTicks(low, high).map((tick) => [tick, shortText(tick, 6)]);
  return { title, ticks, share: (value) => (value - low) / (high - low) };
}

/** With some room around `values`. It is logarithmic if it may be, and they span more than a factor of 20. */
export function axisAround(title, values, mayBeLog) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const isLog = mayBeLog && least > 0 && most > 20 * least;
  const [first, last] = isLog ? [Math.log10(least), Math.log10(most)] : [least, most];
  const slack = 0.08 * (last - first) || 0.05 * Math.abs(last) || 1;
  const [low, high] = [first - slack, last + slack];
  if (!isLog) return linearAxis(title, low, high);
  const ticks = logTicks(low, high).map((tick) => [tick, shortText(tick, 6)]);
  return { title, ticks, share: (value) => (Math.log10(value) - low) / (high - low) };
}

export function categoryAxis(title, names) {
  const room = Math.floor(48 / names.length);
  const ticks = names.map((name) => [name, name.length > room ? `${name.slice(0, room)}…` : name]);
  return { title, ticks, share: (name) => (names.indexOf(name) + 0.5) / names.length };
}

export class Plot {
  constructor(across, up, width = 400, height = 260) {
    const [left, right, top, bottom] = [68, width - 14, 8, height - 40];
    this.x = (value) => left + (right - left) * across.share(value);
    this.y = (value) => bottom - (bottom - top) * up.share(value);
    this.svg = svgElement("svg", { width, height, role: "img", "aria-label": `${up.title} against ${across.title}` });
    for (const [value, text] of across.ticks) {
      this.add("line", { class: "rule", x1: this.x(value), x2: this.x(value), y1: top, y2: bottom });
      this.add("text", { x: this.x(value), y: bottom + 15, "text-anchor": "middle" }, text);
    }
    for (const [value, text] of up.ticks) {
      this.add("line", { class: "rule", x1: left, x2: right, y1: this.y(value), y2: this.y(value) });
      this.add("text", { x: left - 6, y: this.y(value) + 4, "text-anchor": "end" }, text);
    }
    this.add("text", { class: "title", x: (left + right) / 2, y: height - 6 }, across.title);
    this.add("text", { class: "title", transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }, up.title);
  }

  add(tag, attributes, ...children) {
    this.svg.append(svgElement(tag, attributes, ...children));
  }

  /** A mark that says `text` under the pointer. */
  mark(tag, attributes, text) {
    this.add(tag, attributes, svgElement("title", {}, text));
  }

  line(className, points) {
    this.add("polyline", { class: className, points: points.map(([x, y]) => `${this.x(x)},${this.y(y)}`).join(" ") });
  }
}
