from contextlib import suppress
from decimal import ROUND_CEILING, Decimal, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from scheduling.kinds.common.quantities import LARGEST, QuantityError, amounts, format_quantity, gpus, nanos

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("name", "quantity", "expected"),
    [
        ("cpu", "250m", 250),
        ("cpu", ".5", 500),
        ("cpu", "5.", 5000),
        ("cpu", "+2", 2000),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", "1n", 1),
        ("cpu", "1500u", 2),
        ("memory", "1Gi", 2**30),
        ("memory", "1G", 10**9),
        ("memory", "1181116006400m", 1181116007),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "12e-1", 2),
        ("memory", "9007199254740993", 9007199254740993),
        ("memory", "1e999999999", LARGEST),
        ("cpu", "8Ei", LARGEST),
        ("memory", "1e-999999999", 1),
        ("memory", "0e999", 0),
    ],
)
def test_amounts(name, quantity, expected):
    assert amounts({name: quantity}) == {name: expected}


@pytest.mark.parametrize(
    "text", ["", "1K", "1ki", "1Mb", "NaN", "1 Gi", "1,5", "Gi", ".", "1e", "1e1.5", "\u0661", "9" * 200]
)
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(QuantityError, match="is not a quantity"):
        nanos(text)


@seeded
@given(
    st.decimals(0, 10**6, places=6),
    st.sampled_from(["", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "E2", "e-4"]),
)
def test_agrees_with_the_kubernetes_client(number, suffix):
    with localcontext(prec=100):
        expected = (parse_quantity(f"{number:f}{suffix}") * Decimal(10**9)).to_integral_value(ROUND_CEILING)
    assert nanos(f"{number:f}{suffix}") == expected


@seeded
@given(st.text("0123456789.eE+-KMGimun ", max_size=12) | st.text(max_size=6))
def test_any_text_is_a_bounded_number_or_a_clear_error(text):
    with suppress(QuantityError):
        assert abs(nanos(text)) <= LARGEST * 10**9


@seeded
@given(st.integers(-(10**9), 10**9))
def test_written_cpu_reads_back_exactly(millicores):
    assert amounts({"cpu": format_quantity("cpu", millicores)}) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("name", "amount", "text"),
    [
        ("cpu", 250, "250m"),
        ("cpu", 0, "0"),
        ("cpu", 20_000, "20"),
        ("memory", 3 * 2**29, "1.5 Gi"),
        ("memory", 512, "512 B"),
        ("pods", 2048, "2048"),
    ],
)
def test_written(name, amount, text):
    assert format_quantity(name, amount) == text


def test_only_whole_gpus_are_counted():
    assert gpus({"nvidia.com/gpu": 2, "amd.com/gpu": 1, "koordinator.sh/gpu": 200, "nvidia.com/gpumem": 9}) == 3
