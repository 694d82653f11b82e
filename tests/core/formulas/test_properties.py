"""Python's own arithmetic and the complex step are the references."""

import cmath
import operator

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, evaluator, parse, quote

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
POINT = {"x": 0.7, "y": -1.3}
SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
PIECES = [*"xy()+-*/^,`. 0129e_", "**", "pi", "sin(", "max(", "log(", "1e308", "−", "²", "\n", "\0"]


def leaf(text):
    return text, lambda point: point[text] if text in point else float(text)


def joined(sign, left, right):
    return f"({left[0]}) {sign} ({right[0]})", lambda point: SIGNS[sign](left[1](point), right[1](point))


def called(name, inner):
    return f"{name}({inner[0]})", lambda point: getattr(cmath, name)(inner[1](point))


def divided(top, bottom):
    return f"-({top[0]})/(1 + ({bottom[0]})^2)", lambda point: -top[1](point) / (1 + bottom[1](point) ** 2)


def raised(base, exponent):
    text = f"(2 + sin({base[0]}))^-cos({exponent[0]})"
    return text, lambda point: (2 + cmath.sin(base[1](point))) ** -cmath.cos(exponent[1](point))


expressions = st.recursive(
    st.sampled_from(["x", "y", "x", "0", "1", "2.5"]).map(leaf),
    lambda inner: (
        st.builds(joined, st.sampled_from(list(SIGNS)), inner, inner)
        | st.builds(called, st.sampled_from(["sin", "cos", "tanh", "atan"]), inner)
        | st.builds(divided, inner, inner)
        | st.builds(raised, inner, inner)
    ),
    max_leaves=8,
)


def at(formula, point=POINT):
    return evaluator([formula])(point)[0]


@seeded
@given(expressions)
def test_values_and_derivatives_match_the_references(expression):
    text, reference = expression
    assert at(parse(text)) == pytest.approx(complex(reference(POINT)).real, abs=1e-9)
    slope = complex(reference({**POINT, "x": POINT["x"] + 1e-20j})).imag / 1e-20
    assert at(parse(text).derivative("x")) == pytest.approx(slope, abs=1e-9)


@seeded
@given(expressions)
def test_printing_and_substitution_keep_the_value(expression):
    for formula in (parse(expression[0]), parse(expression[0]).derivative("x")):
        for same in (Formula(formula.tree).text, formula.canonical("yx"), formula.substitute({"y": POINT["y"]}).text):
            assert at(parse(same)) == pytest.approx(at(formula), abs=1e-9)


@settings(seeded, max_examples=500)
@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_a_formula_or_a_clear_refusal(text):
    try:
        formula = parse(text)
    except InputError as error:
        assert "formula" in str(error)
        return
    point = dict.fromkeys(formula.names, 0.5)
    np.testing.assert_allclose(at(parse(Formula(formula.tree).text), point), at(formula, point))


@seeded
@given(st.text(min_size=1, max_size=12))
def test_any_column_name_can_be_written(name):
    assume(name != "x")
    assert parse(f"x*{quote(name)}").names == ("x", name)
