"""Run the GPU's tests, time the benchmark against PyTorch, and write a report on each target.

The exit code is 0 if all targets held, and 1 if one was missed or anything failed. It is 3 if nothing failed but a
target was not shown, as when tests that need two GPUs are skipped. A rehearsal exits with 0 unless something failed.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/bench"))

from benchmark import compare
from gpu_workloads import WORKLOADS
from processes import Failure
from report import benchmark_section, summary, write_report
from setting import ROOT, Setting, count_cores, describe_host, require_device
from suite import Suite
from verdicts import Results, exit_code

TESTS_SHARE = 0.55  # Of the time, if the benchmark follows. It also gets what they leave.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="check", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--output", type=Path, default=Path("report"), metavar="DIR", help="the report's folder; default: report")
    add("--compile", action="store_true", help="run only the benchmark, against torch.compile")
    add("--rehearse", action="store_true", help="run on the CPU, at reduced sizes")
    add("--tests", nargs="?", const="", metavar="WORDS", help="run only tests: all, or those that pytest -k chooses")
    add("--workloads", nargs="*", choices=WORKLOADS, help="run only the benchmark: all of it, or these")
    add("--jobs", type=int, default=min(12, count_cores()), help="tests at a time; default: %(default)s")
    add("--limit", type=float, default=450, metavar="SECONDS", help="stop by then; default: %(default)s")
    args = parser.parse_args()
    if args.compile and args.tests is not None:
        parser.error("--compile runs no tests; remove --tests")
    if args.jobs < 1 or not args.limit > 0:
        parser.error("--jobs and --limit must be positive")
    if "GPU_TRAINCTL" not in os.environ:
        parser.error("GPU_TRAINCTL is not set; name the binary in it")

    runs_everything = args.tests is None and args.workloads is None
    args.runs_tests = args.tests is not None or (runs_everything and not args.compile)
    if runs_everything or args.workloads == []:
        args.workloads = WORKLOADS
    args.workloads = [name for name in WORKLOADS if name in (args.workloads or [])]
    return args


def gather(results: Results, args: argparse.Namespace, setting: Setting) -> Iterator[None]:
    """Fills the results in, and yields whenever they may have changed."""
    deadline = time.monotonic() + args.limit
    yield
    results.host = describe_host(setting, deadline)
    yield
    try:
        require_device(setting, deadline)
    except Failure as failure:
        results.error = f"trainctl cannot start on the {setting.device.upper()} ({failure})"
        results.error_log = failure.log
        return

    if args.runs_tests:
        print(f"running the tests, {args.jobs} at a time", file=sys.stderr)
        suite = Suite(setting, sorted(ROOT.glob("tests/gpu/test_gpu*.py")), results.keywords)
        kept_for_benchmark = (1 - TESTS_SHARE) * args.limit if args.workloads else 0
        for results.tests in suite.run(args.jobs, deadline - kept_for_benchmark):
            yield
    if args.workloads:
        print(f"timing {', '.join(args.workloads)}", file=sys.stderr)
        for results.comparisons in compare(args.workloads, setting, deadline):
            yield
    results.is_finished = True


def main() -> int:
    args = parse_arguments()
    start = time.monotonic()
    args.output.mkdir(parents=True, exist_ok=True)
    results = Results(args.rehearse, args.compile, args.tests or "")
    if args.rehearse:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # At these sizes, more threads only wait for each other.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # So that the children are ended too.

    def publish() -> None:
        results.seconds = time.monotonic() - start
        write_report(results, args.output)

    with tempfile.TemporaryDirectory(prefix="gpu_check", ignore_cleanup_errors=True) as scratch:
        setting = Setting(Path(os.environ["GPU_TRAINCTL"]).absolute(), Path(scratch), args.rehearse, args.compile)
        try:
            for _ in gather(results, args, setting):
                publish()
        except KeyboardInterrupt:
            results.error = "it was interrupted"
        publish()

    print(summary(results), end="\n\n")
    if results.comparisons:
        print(benchmark_section(results), end="\n\n")
    print(f"The rest is in {args.output / 'report.md'}, and the logs of any failures in failures.log beside it.")
    return exit_code(results)


if __name__ == "__main__":
    sys.exit(main())
