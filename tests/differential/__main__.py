"""The long run of the fit test. It exits with 1 on a false yes, under 99% equal answers, or over 1% null."""

import sys
from collections import Counter

from tests.differential import cases, command


def main():
    grades, verdicts = Counter(), Counter()
    for result in command.results(cases, __doc__, count=1000, batch=100):
        grades[result.grade] += 1
        verdicts[result.case.real["verdict"]] += 1
    total = grades.total()
    print(f"{total} cases, of which {verdicts[True]} really ran in full.")
    command.show_grades(grades, ("equal", "null", "wrong count", "false no", "false yes"))
    return grades["false yes"] > 0 or grades["equal"] < 0.99 * total


if __name__ == "__main__":
    sys.exit(main())
