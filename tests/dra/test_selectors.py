"""What the comparison with the real scheduler does not reach: the expressions that we cannot judge."""

import subprocess
import sys

import pytest

from scheduling.integrations.dra.matching import MAX_EVALUATIONS, CannotTell, Device, Matcher

VALUES = {
    "attributes:d/model": "string:H100",
    "attributes:d/alias": "string:hidden",
    "attributes:d/cores": "int:7",
    "attributes:d/fast": "bool:False",
    "attributes:d/driverVersion": "version:1.2.3-rc.10+build",
    "attributes:d/ports": "other:",
    "capacity:d/memory": f"quantity:{2**30 * 10**9}",
}
A, DEVICE = "device.attributes['d']", Device("d", tuple(VALUES.items()), (), "", 0)

CASES = {
    f"{A}.cores / 2 == 3 && -{A}.cores / 2 == -3 && -{A}.cores % 2 == -1": True,
    f"{A}.fast": False,
    f"{A}.model > 'A100' && {A}.model.matches('1') && !{A}.model.matches('^1')": True,
    f"{A}.driverVersion.isGreaterThan(semver('1.2.3-rc.9')) && {A}.driverVersion.isLessThan(semver('1.2.3'))": True,
    "device.capacity['d'].memory.isGreaterThan(quantity('1G'))": True,
    f"[1, 7].all(n, n <= {A}.cores)": True,
    f"cel.bind(a, 1, cel.bind(b, a + 1, [b].exists(c, c + a == 3)))  // {A}": True,
    f"{A}.absent == 1 && false": False,
    f"{A}.absent == 1 || false": "a device has no absent",
    f"!({A}.absent == 1)": "a device has no absent",
    f"{A}.absent ? true : true": "cannot be evaluated",
    f"has({A}.absent.more)": "a device has no absent",
    f"{A}.cores / 0 == 1": "cannot be evaluated",
    f"{A}.cores == '7'": "we do not have == for these types",
    f"{A}.cores": "its result is not true or false",
    f"{A}.cores || true": "not true or false",
    f"{A}.ports == 1": "a list",
    f"{A}[{A}.alias] == 1": "computes the name",
    f"{A}.exists(name, true)": "only for a list",
    f"{A}.?model.orValue('') == ''": "optional values",
    f"size({A}) == 0": "we do not have size for these types",
    "'d' in device.attributes": "only for lists",
    "device.capacity['d'].memory > quantity('1')": "we do not have > for these types",
    "true || device.drivr == 'd'": "device.drivr",
    "true || devic": "devic is not declared",
    "true || device.driver.split('.') == []": "the function split",
    "device.driver.matches('(')": "regular expression",
    "quantity('lots') == quantity('1')": "not a quantity",
    "[1].all(a, [1].all(b, true))": "a loop within a loop",
    "device.driver ==": "not valid CEL",
    "": "not valid CEL",
    "(" * 900 + "true" + ")" * 900: "cannot be evaluated",
    "true || " * 300 + "true": "longer than 2,048",
}


@pytest.mark.parametrize(("expression", "expected"), CASES.items(), ids=[each[:70] for each in CASES])
def test_an_expression_is_judged_or_named(expression, expected):
    if isinstance(expected, bool):
        assert Matcher().selects([expression], DEVICE) is expected
    else:
        with pytest.raises(CannotTell, match="We cannot judge the device selector `") as raised:
            Matcher().selects([expression], DEVICE)
        assert expected in str(raised.value)


def test_a_selector_that_fails_spares_the_later_ones():
    assert Matcher().selects(["false", "not valid"], DEVICE) is False


def test_the_evaluations_for_one_pod_are_limited():
    matcher = Matcher()
    assert all(matcher.selects(["true"], DEVICE._replace(driver=str(n))) for n in range(MAX_EVALUATIONS))
    with pytest.raises(CannotTell, match="more than 2,048 evaluations"):
        matcher.selects(["true"], DEVICE)


def test_the_library_is_not_imported_until_an_expression_is_evaluated():
    program = "import sys, scheduling.one_off_poll, scheduling.simulator.queries.fit; sys.exit('celpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
