import math
import pickle
import re

import numpy as np
import pytest

from driftfit.core.errors import InputError, LimitError
from driftfit.core.formulas import evaluator, parse, quote, require_defined
from driftfit.core.formulas.tree import FUNCTIONS
from tests.documents import ROOT, run_python


def value(text, **values):
    return evaluator([parse(text)])(values)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -9),
        ("2^x^2", 512),
        ("2^-x", 0.125),
        ("12/x/2*5", 10),
        ("1 - x - -2", 0),
        ("x**2 − 2×x + 1·x", 6),
        ("1.5e1 + .5 + 2.", 17.5),
        ("ln(x) + arctan(1)", math.log(3) + math.pi / 4),
        ("max(1, x, 2) - min(x, 5, -1)", 4),
        ("cos(pi*x)", -1),
    ],
)
def test_precedence_and_spellings(text, expected):
    assert value(text, x=3.0) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["beta", "gamma", "lambda", "S", "N", "I", "E", "e", "if", "None", "exp", "σ", "__x"])
def test_no_name_is_reserved(name):
    assert parse(f"2*{name}").names == (name,)
    assert value(f"2*{name}", **{name: 4.0}) == 8


def test_a_column_called_pi_hides_the_number():
    assert parse("2*pi").names == ()
    assert parse("2*pi").among({"pi"}).names == ("pi",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", "character 2: .*write \\* for a product"),
        ("a*(x", "is missing"),
        ("x)", "closes nothing"),
        ("0,5*x", "decimals with a point"),
        ("", "ends too soon"),
        ("a(1 - x)", "'a' is not a function"),
        ("sin(x, y)", "one argument"),
        ("max(x)", "two or more"),
        ("x²", "write a power with"),
        ("`x", "in pairs"),
        ("x.real", "'.' is unexpected"),
        ("x[0]", "unexpected"),
        ("open('f')", "not a function"),
        ("x/0", "constant part"),
        ("9^9^9*x", "constant part"),
        ("1e999", "constant part"),
    ],
)
def test_an_error_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda n: "x" * n, 50_000),
        (lambda n: "(" * n + "x" + ")" * n, 40),
        (lambda n: "sin(" * n + "x" + ")" * n, 40),
        (lambda n: "^".join("x" * (n + 1)), 40),
        (lambda n: "*".join("x" * n), 40),
        (lambda n: f"x^{n}", 100),
        (lambda n: f"(1 + x^10)^{n}", 10),
    ],
)
def test_each_limit_is_exact(make, limit):
    assert parse(make(limit)).derivative("x").derivative("x").text
    with pytest.raises(LimitError, match="limit"):
        parse(make(limit + 1))


def test_a_long_sum_needs_no_recursion():
    formula = parse("+".join(f"a{i}*x" for i in range(3000)))
    assert evaluator([formula.derivative("x")])({f"a{i}": 1.0 for i in range(3000)}) == [3000]


@pytest.mark.parametrize("function", sorted(FUNCTIONS.keys() - {"min", "max"}))
def test_each_derivative_matches_finite_differences(function):
    formula = parse(f"{function}({1.2 if function == 'acosh' else -0.1} + x^2)")
    x, h = np.array([0.5, 0.7, 0.9]), 1e-6
    for _ in range(2):
        slope, evaluate = formula.derivative("x"), evaluator([formula])
        difference = (evaluate({"x": x + h})[0] - evaluate({"x": x - h})[0]) / (2 * h)
        assert evaluator([slope])({"x": x})[0] == pytest.approx(difference, rel=1e-6, abs=1e-8)
        formula = slope


def test_a_power_has_a_slope_in_its_exponent_at_zero():
    assert evaluator([parse("r^g").derivative("g")])({"r": 0.0, "g": 0.5}) == [0]


def test_an_undefined_formula_names_the_row_and_the_part():
    values = {"x": np.array([1.0, 2.0, -3.0, -4.0]), "a": 2.0}
    with pytest.raises(InputError, match=r"'a \+ log\(x\)' is undefined at row 12: 'log\(x\)' .* x = -3"):
        require_defined(parse("a + log(x)"), values, np.arange(10, 14))


def test_nothing_cancels():
    assert np.isnan(value("x/x", x=0.0))


def test_canonical_text_orders_factors_by_column():
    assert parse("z * x*x*2").canonical(["x", "z"]) == "2*x^2*z"


def test_a_formula_survives_the_trip_to_another_process():
    formula = parse(f"a*sin({quote('flow `rate`')})")
    assert pickle.loads(pickle.dumps(formula)).tree is formula.tree


def test_the_manual_lists_every_function_and_its_example_runs():
    assert FUNCTIONS.keys() <= set(re.findall(r"`(\w+)`", (ROOT / "docs/formulas.md").read_text("utf-8")))
    assert run_python("formulas.md")["slopes"] == pytest.approx([0, 2 / math.cosh(0.5) ** 2])
