"""What the results say of each target. Whatever was skipped, left out or rehearsed has not been shown to hold."""

from collections import Counter
from dataclasses import dataclass, field

from benchmark import Comparison
from gpu_workloads import WORKLOADS
from suite import Outcome

HELD, MISSED, NOT_SHOWN = "held", "MISSED", "not shown"
SMALL_SPEED_UP = 2


@dataclass
class Results:
    is_rehearsal: bool = False
    compiles: bool = False
    keywords: str = ""  # If these chose the tests, others were left out.
    host: dict[str, str] = field(default_factory=dict)
    tests: list[Outcome] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    error: str = ""  # What ended the check early.
    error_log: str = ""
    is_finished: bool = False
    seconds: float = 0


@dataclass
class Verdict:
    target: str
    word: str
    evidence: str


def judge_tests(target: str, tests: list[Outcome], keywords: str) -> Verdict:
    counts = Counter(test.status for test in tests)
    evidence = ", ".join(f"{count} {status}" for status, count in counts.most_common()) or "no test ran"
    if keywords:
        evidence += f"; only those that match `{keywords}`"
    if counts["failed"]:
        return Verdict(target, MISSED, evidence)
    return Verdict(target, HELD if set(counts) == {"passed"} and not keywords else NOT_SHOWN, evidence)


def judge_speed(target: str, names: list[str], least: float, results: Results) -> Verdict:
    words, evidence = set(), []
    by_name = {comparison.name: comparison for comparison in results.comparisons}
    for name in names:
        comparison = by_name.get(name, Comparison(name))
        if comparison.speed_up is None:
            words.add(MISSED if comparison.problems else NOT_SHOWN)
            evidence.append(f"{name} {'failed' if comparison.problems else 'not run'}")
        else:
            words.add(HELD if comparison.speed_up >= least or results.is_rehearsal else MISSED)
            evidence.append(f"{name} {comparison.speed_up:.3f}x")
    worst = next(word for word in (MISSED, NOT_SHOWN, HELD) if word in words)
    return Verdict(target, worst, ", ".join(evidence))


def judge(results: Results) -> list[Verdict]:
    if results.compiles:
        verdicts = [judge_speed("Every workload is timed against torch.compile", list(WORKLOADS), 0, results)]
    else:
        resumes = [test for test in results.tests if "resume" in test.name and "exact" in test.name]
        small = [name for name, workload in WORKLOADS.items() if workload.is_small]
        verdicts = [
            judge_tests("Every test passes", results.tests, results.keywords),
            judge_tests("A resume is exact under `deterministic_mode`", resumes, results.keywords),
            judge_speed("No workload is slower than eager PyTorch", list(WORKLOADS), 1, results),
            judge_speed(f"A small model is {SMALL_SPEED_UP}x as fast as eager PyTorch", small, SMALL_SPEED_UP, results),
        ]
    for verdict in verdicts:
        if results.is_rehearsal and verdict.word == HELD:
            verdict.word = NOT_SHOWN
    return verdicts


def exit_code(results: Results) -> int:
    words = {verdict.word for verdict in judge(results)}
    is_cut_short = any(test.status in ("not run", "running") for test in results.tests)
    if MISSED in words or results.error or is_cut_short or not results.is_finished:
        return 1
    return 0 if words == {HELD} or results.is_rehearsal else 3
