// How numbers and axes are written.

export function numberText(value) {
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e15) return value.toLocaleString("en-US");
  return size >= 1e-4 && size < 1e6 ? String(Number(value.toPrecision(5))) : shortText(value, 5);
}

export function shortText(value, digits) {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15)) return Number(value.toPrecision(digits)).toExponential();
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: digits });
}

export function roundTicks(low, high, leastStride = 0) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const stride = Math.max(
    leastStride,
    power * ([1, 2, 5].find((factor) => (high - low) / (power * factor) <= 6) ?? 10),
  );
  const first = Math.ceil(low / stride);
  return Array.from({ length: Math.floor(high / stride) - first + 1 }, (_, i) => (first + i) * stride);
}

/** The bounds are exponents. */
export function logTicks(low, high) {
  if (high - low < 1) return roundTicks(10 ** low, 10 ** high);
  const factors = high - low < 2.5 ? [1, 2, 5] : [1];
  const ticks = roundTicks(low - 1, high, 1).flatMap((exponent) => factors.map((factor) => factor * 10 ** exponent));
  return ticks.filter((tick) => tick >= 10 ** low && tick <= 10 ** high);
}
