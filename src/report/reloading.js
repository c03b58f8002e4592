// For `report --watch`: the page loads itself again, and keeps what its reader has set.

const secondsBetweenLoads = 5;

function controls() {
  return [...document.querySelectorAll("input[aria-label], select")];
}

function stateOf(control) {
  return control.type === "checkbox" ? "checked" : "value";
}

export function restoreControls() {
  const kept = new Map(history.state ?? []);
  for (const control of controls()) {
    const value = kept.get(control.ariaLabel);
    if (value === undefined || value === control[stateOf(control)]) continue;
    control[stateOf(control)] = value;
    control.dispatchEvent(new Event(control.type === "range" ? "input" : "change"));
  }
}

export function reloadRegularly(isBeingRead) {
  setInterval(() => {
    if (document.hidden || isBeingRead()) return;
    const state = controls().map((control) => [control.ariaLabel, control[stateOf(control)]]);
    history.replaceState(state, "");
    location.reload();
  }, 1000 * secondsBetweenLoads);
}
