"""The long run of the what-if test. It exits with 1 on a false yes, under 98% equal verdicts, or other budgets."""

import sys
from collections import Counter

from tests.differential import command
from tests.differential.what_if import cases
from tests.drain.builders import as_if_large

GRADES = ("equal", "other budgets", "other pods", "null", "false no", "false yes")


def main():
    grades, large, asked, survived, blocked = (Counter() for _ in range(5))
    for result in command.results(cases, __doc__, count=360, batch=60):
        grades[result.grade] += 1
        with as_if_large():
            again = result.case.replay()
        large[again.grade] += 1
        if again.grade not in ("equal", result.grade):
            print(f"As if it were large, {again}")
        asked[result.action] += 1
        survived[result.action] += result.case.real["verdict"]
        blocked[result.action] += bool(result.case.real["blocked_by"])
    for action, count in sorted(asked.items()):
        print(f"{action}: {count} cases, of which {survived[action]} survived and {blocked[action]} were blocked.")
    command.show_grades(grades, GRADES)
    print("With the shortcuts that large questions take:")
    command.show_grades(large, GRADES)
    faults = grades["false yes"] + large["false yes"] + grades["other budgets"] + grades["other pods"]
    return faults > 0 or grades["equal"] < 0.98 * grades.total()


if __name__ == "__main__":
    sys.exit(main())
