"""Writes the results: report.md, the same as results.json, and the failures' logs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmark import Comparison, Figures
from gpu_workloads import WINDOWS, WORKLOADS
from suite import STATUSES
from verdicts import Results, exit_code, judge

CELL_LENGTH = 240
LOG_LENGTH = 20_000  # Of each failure's log, from its end.


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split())[:CELL_LENGTH].replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def headline(results: Results) -> str:
    if results.error:
        return f"**The check ended early:** {results.error}."
    if not results.is_finished:
        return "**The check has not finished.** These are its results so far."
    if exit_code(results) == 1:
        return "**The check failed.**"
    if results.is_rehearsal:
        return "Nothing failed in the rehearsal."
    return "**All targets held.**" if exit_code(results) == 0 else "**Nothing failed, but not every target was shown.**"


def summary(results: Results) -> str:
    parts = ["# trainctl on a GPU", f"{headline(results)} It took {results.seconds:.0f} s."]
    if results.is_rehearsal:
        parts[0] = "# A rehearsal of the GPU check"
        parts.append("**No GPU was used.** All of this ran on the CPU at reduced sizes, and says nothing of a GPU.")
    rows = [(verdict.target, verdict.word, verdict.evidence) for verdict in judge(results)]
    return "\n\n".join([*parts, table(["Target", "Verdict", "Evidence"], rows)])


def time_cell(figures: Figures | None) -> str:
    return f"{figures.median_ms:.2f} ({min(figures.step_ms):.2f} to {max(figures.step_ms):.2f})" if figures else ""


def memory_cell(figures: Figures | None) -> str:
    return f"{figures.peak_bytes / 1e6:,.0f}" if figures and figures.peak_bytes else ""


def benchmark_row(comparison: Comparison) -> list[str]:
    sides = comparison.ours, comparison.theirs
    speed_up = f"{comparison.speed_up:.2f}x" if comparison.speed_up else "; ".join(comparison.problems) or "not run"
    losses = " and ".join(f"{figures.loss:.3f}" for figures in sides if figures)
    return [WORKLOADS[comparison.name].title, *map(time_cell, sides), speed_up, *map(memory_cell, sides), losses]


def benchmark_section(results: Results) -> str:
    peer = "torch.compile" if results.compiles else "Eager PyTorch"
    header = ["Workload", "trainctl, ms a step", f"{peer}, ms a step", "Speed-up"]
    header += ["trainctl's peak, MB", "PyTorch's peak, MB", "Last losses"]
    memory = "the process's peak resident memory" if results.is_rehearsal else "what the GPU's allocator has reserved"
    method = (
        f"In bf16, from random weights. Times are the median and the range of {WINDOWS} windows of steps, after one of "
        f"warm-up. trainctl's include loading and logging; PyTorch's batches lie ready. Memory is {memory}. "
        "Each side draws its own weights and images, so the losses need only be finite."
    )
    return "\n\n".join(["## Benchmark", method, table(header, map(benchmark_row, results.comparisons))])


def tests_section(results: Results) -> str:
    def urgency(status: str) -> tuple[bool, int]:
        return status == "passed", -STATUSES.index(status)

    tests = sorted(results.tests, key=lambda test: (urgency(test.status), test.name))
    rows = [(f"`{test.name}`", test.status, f"{test.seconds:.1f}", test.reason) for test in tests]
    return "## Tests\n\n" + table(["Test", "Outcome", "Seconds", "Reason"], rows)


def failure_logs(results: Results) -> str:
    failures = [(results.error, results.error_log)] if results.error else []
    failures += [(f"{one.name}: {'; '.join(one.problems)}", one.log) for one in results.comparisons if one.problems]
    failures += [(f"{test.name}: {test.reason}", test.log) for test in results.tests if test.status == "failed"]
    return "".join(f"===== {title}\n{log[-LOG_LENGTH:]}\n\n" for title, log in failures)


def write_report(results: Results, folder: Path) -> None:
    sections = [summary(results), "## Host\n\n" + table(["Part", "Is"], results.host.items())]
    if results.comparisons:
        sections.append(benchmark_section(results))
    if results.tests:
        sections.append(tests_section(results))
    files = {
        "report.md": "\n\n".join(sections) + "\n",
        "results.json": json.dumps(asdict(results), indent=1) + "\n",
        "failures.log": failure_logs(results),
    }
    for name, text in files.items():
        part = folder / f"{name}.part"  # A kill then leaves the report before this one, and not half of one.
        part.write_text(text, encoding="utf-8")
        part.replace(folder / name)
