"""Print one closing line for Catch2's XML reports and pytest's JUnit reports."""

import sys
from xml.etree import ElementTree


def passed_failed_skipped(path: str) -> tuple[int, int, int]:
    report = ElementTree.parse(path)
    if (cases := report.find("OverallResultsCases")) is not None:
        return int(cases.attrib["successes"]), int(cases.attrib["failures"]), int(cases.attrib["skips"])
    if (suite := report.find("testsuite")) is None:
        sys.exit(f"{path}: the report is incomplete")
    failed, skipped = int(suite.attrib["failures"]) + int(suite.attrib["errors"]), int(suite.attrib["skipped"])
    return int(suite.attrib["tests"]) - failed - skipped, failed, skipped


def main() -> None:
    passed, failed, skipped = map(sum, zip(*map(passed_failed_skipped, sys.argv[1:]), strict=True))
    print(f"{passed} passed, {failed} failed, {skipped} skipped")


if __name__ == "__main__":
    main()
