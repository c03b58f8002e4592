// One metric's curves on a canvas.

import { logTicks, roundTicks, shortText } from "./numbers.js";

const margin = { left: 58, right: 14, top: 8, bottom: 22 };

/** The index of the step that is nearest to `step`. */
function nearest(steps, step) {
  const after = steps.findIndex((one) => one >= step);
  if (after < 0) return steps.length - 1;
  return after > 0 && step - steps[after - 1] < steps[after] - step ? after - 1 : after;
}

/** An exponential moving average, without the bias of its start. `weight` is that of the past, from 0 to below 1. */
function smoothed(values, weight) {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    sum = weight * sum + value;
    total = weight * total + 1;
    return sum / total;
  });
}

export class Chart {
  isLog = false;
  isByEpoch = false;
  smoothing = 0;
  /** The run that stands out. */
  focus = null;

  /** `lines` have a `run`, and the lists `step` and `mean`; those of merged steps also `low` and `high`.
   * `baseline` is what a constant guess scores, if that is known. */
  constructor(canvas, lines) {
    this.canvas = canvas;
    this.lines = lines;
  }

  get shown() {
    return this.lines.filter((line) => line.run.isShown && this.stepsAUnit(line) > 0);
  }

  /** What has no place on the scale is NaN. */
  scaled(value) {
    if (value === null) return Number.NaN;
    if (!this.isLog) return value;
    return value > 0 ? Math.log10(value) : Number.NaN;
  }

  fit() {
    let [low, high, last] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, 0];
    for (const line of this.shown) {
      last = Math.max(last, line.step.at(-1) / this.stepsAUnit(line));
      for (const values of [line.mean, line.low ?? [], line.high ?? []]) {
        for (const value of values) {
          const level = this.scaled(value);
          if (level < low) low = level;
          if (level > high) high = level;
        }
      }
    }
    if (!Number.isFinite(high - low)) [low, high] = [0, 1];
    const slack = 0.04 * (high - low) || 0.05 * Math.abs(high) || 1;
    [this.low, this.high, this.last] = [low - slack, high + slack, last || 1];
    this.right = this.canvas.clientWidth - margin.right;
    this.bottom = this.canvas.clientHeight - margin.bottom;
  }

  stepsAUnit(line) {
    return this.isByEpoch ? line.run.stepsAnEpoch : 1;
  }

  x(units) {
    return margin.left + ((this.right - margin.left) * units) / this.last;
  }

  xOf(line, index) {
    return this.x(line.step[index] / this.stepsAUnit(line));
  }

  y(value) {
    return this.bottom - ((this.bottom - margin.top) * (this.scaled(value) - this.low)) / (this.high - this.low);
  }

  /** The point of each run under the pointer, the nearest first. */
  pointsAt(x, y) {
    const units = ((x - margin.left) / (this.right - margin.left)) * this.last;
    const points = this.shown.map((line) => {
      const index = nearest(line.step, units * this.stepsAUnit(line));
      const distance = Math.hypot(this.xOf(line, index) - x, this.y(line.mean[index]) - y);
      return { line, index, distance: Number.isNaN(distance) ? Number.MAX_VALUE : distance };
    });
    return points.sort((a, b) => a.distance - b.distance);
  }

  draw(marks = []) {
    const { canvas } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.fit();
    this.drawAxes(pen);

    const lines = this.shown;
    const chosen = lines.find((line) => line.run === this.focus);
    this.drawBaselines(pen, lines);
    for (const line of lines) {
      if (line !== chosen) this.drawLine(pen, line, chosen ? 0.25 : 0.9, lines.length <= 8);
    }
    if (chosen) this.drawLine(pen, chosen, 1, true);
    pen.globalAlpha = 1;
    for (const { line, index } of marks) this.drawDot(pen, line, index, 4);
  }

  drawAxes(pen) {
    const style = getComputedStyle(this.canvas);
    const rule = (...box) => {
      pen.fillStyle = style.getPropertyValue("--rule");
      pen.fillRect(...box);
      pen.fillStyle = style.getPropertyValue("--faint");
    };
    pen.font = "11px system-ui, sans-serif";
    pen.textAlign = "right";
    for (const tick of this.isLog ? logTicks(this.low, this.high) : roundTicks(this.low, this.high)) {
      rule(margin.left, Math.round(this.y(tick)), this.right - margin.left, 1);
      pen.fillText(shortText(tick, 6), margin.left - 6, this.y(tick) + 4);
    }
    pen.textAlign = "center";
    for (const tick of roundTicks(0, this.last, 1)) {
      rule(Math.round(this.x(tick)), margin.top, 1, this.bottom - margin.top);
      pen.fillText(
        tick === 0 ? `${this.isByEpoch ? "epoch" : "step"} 0` : shortText(tick, 4),
        this.x(tick),
        this.bottom + 16,
      );
    }
  }

  /** One that lies outside the chart is not drawn, since it would flatten the curves. */
  drawBaselines(pen, lines) {
    const heights = lines.map((line) => Math.round(this.y(line.baseline ?? null)));
    const inside = [...new Set(heights)].filter((y) => y >= margin.top && y <= this.bottom);
    pen.fillStyle = getComputedStyle(this.canvas).getPropertyValue("--faint");
    for (const y of inside) for (let x = margin.left; x < this.right; x += 8) pen.fillRect(x, y, 4, 1);
    pen.textAlign = "right";
    const top = Math.min(...inside);
    if (inside.length > 0) pen.fillText("constant guess", this.right, top < 24 ? top + 13 : top - 4);
  }

  drawLine(pen, line, opacity, withBand) {
    pen.strokeStyle = pen.fillStyle = line.run.colour;
    if (withBand && line.low) {
      pen.globalAlpha = 0.18 * opacity;
      pen.beginPath();
      for (const i of line.step.keys()) pen.lineTo(this.xOf(line, i), this.y(line.high[i]) || this.bottom);
      for (const i of [...line.step.keys()].reverse())
        pen.lineTo(this.xOf(line, i), this.y(line.low[i]) || this.bottom);
      pen.fill();
    }
    const trace = (values, alpha, width) => {
      Object.assign(pen, { globalAlpha: alpha, lineWidth: width, lineJoin: "round" });
      pen.beginPath();
      // A canvas passes over NaN.
      for (const i of line.step.keys()) pen.lineTo(this.xOf(line, i), this.y(values[i]));
      pen.stroke();
    };
    trace(line.mean, this.smoothing > 0 ? 0.2 * opacity : opacity, line.step.length > 200 ? 1 : 1.75);
    if (line.step.length <= 30) for (const i of line.step.keys()) this.drawDot(pen, line, i, 2.25);
    if (this.smoothing > 0) trace(smoothed(line.mean, this.smoothing), opacity, 1.75);
  }

  drawDot(pen, line, index, radius) {
    pen.fillStyle = line.run.colour;
    pen.beginPath();
    pen.arc(this.xOf(line, index), this.y(line.mean[index]), radius, 0, 2 * Math.PI);
    pen.fill();
  }
}
