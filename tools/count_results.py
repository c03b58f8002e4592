"""Print one closing line for a Catch2 XML report and a pytest JUnit report."""

import sys
from xml.etree import ElementTree


def main() -> None:
    unit = ElementTree.parse(sys.argv[1]).find("OverallResultsCases")
    cli = ElementTree.parse(sys.argv[2]).find("testsuite")
    if unit is None or cli is None:
        sys.exit("a test report is incomplete")
    cli_failed = int(cli.attrib["failures"]) + int(cli.attrib["errors"])
    cli_skipped = int(cli.attrib["skipped"])
    passed = int(unit.attrib["successes"]) + int(cli.attrib["tests"]) - cli_failed - cli_skipped
    failed = int(unit.attrib["failures"]) + cli_failed
    print(f"{passed} passed, {failed} failed, {int(unit.attrib['skips']) + cli_skipped} skipped")


if __name__ == "__main__":
    main()
