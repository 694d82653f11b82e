import csv
import io

import pytest

from driftfit.core.result.base import Quantity
from driftfit.core.result.fit import Coefficient, Dropped
from driftfit.core.tables import read_file
from driftfit.core.wording import conclusions, estimates
from driftfit.core.wording.data import data_facts
from driftfit.core.wording.model import equation_notes
from driftfit.core.wording.numbers import estimate_and_interval, printable, two_digits
from driftfit.service.reports import coefficients_csv
from tests.service.reports.fits import changed, example, fit_of, quadratic


def can(fit):
    return " ".join(conclusions.findings(fit.result))


def cannot(fit):
    return " ".join([*conclusions.doubts(fit.result), *conclusions.limits(fit.result)])


@pytest.mark.parametrize(
    ("estimate", "limits", "expected"),
    [
        (10.0234, [9.9412, 10.1056], ("10.023", "[9.941, 10.106]")),
        (1000.00012, [1000.0001, 1000.00014], ("1000.000120", "[1000.000100, 1000.000140]")),
        (-1e-9, [-0.5, 0.5], ("0.000", "[-0.500, 0.500]")),
        (2e-9, [1e-9, 3e-9], ("2.00e-09", "[1.00e-09, 3.00e-09]")),
        (-0.5, [-1, -3e-6], ("-0.50", "[-1.00, -3e-06]")),
        (0.5, [0, 0.9], ("0.500", "[0, 0.900]")),
        (0, [0, 0], ("0", "[0, 0]")),
        (1.23456, None, ("1.235", "none")),
    ],
)
def test_digits_follow_the_interval(estimate, limits, expected):
    assert estimate_and_interval(Quantity(estimate=estimate, ci=limits)) == expected


def test_a_standard_error_has_two_digits():
    assert list(map(two_digits, [0.1, 9.96, 1234, 3e-7])) == ["0.10", "10", "1200", "3.0e-07"]


def test_control_characters_are_spelt_out():
    assert printable("é\x1b[2J\n\u202e") == "é\\x1b[2J\\n\\u202e"


def test_a_bound_is_claimed_only_by_the_tunings_that_have_one():
    assert "any false term to about 1%" in can(quadratic(alpha=0.01))
    assert "share of false terms" in can(quadratic(tuning="fdr"))
    for tuning in ("aic", "bic", "rate", 2.5):
        assert "The tuning holds" not in can(quadratic(tuning=tuning))
        assert "nothing bounds" in cannot(quadratic(tuning=tuning))
    for unbounded, reason in (
        (quadratic(method="mle"), "Nothing was selected"),
        (quadratic(weights={"b": 0.1}), "bar"),
    ):
        assert "The tuning holds" not in can(unbounded)
        assert reason in cannot(unbounded)


def test_an_empty_support_is_not_taken_for_absence():
    assert conclusions.headline(example("empty").result) == "No term selected"
    assert "not been shown to be zero" in cannot(example("empty"))


def test_absence_is_not_spoken_of_where_nothing_is_absent():
    assert "absent" in cannot(quadratic())
    assert "absent" not in cannot(quadratic(exclude=["b"]))


def test_a_model_with_no_candidate_is_not_said_to_have_found_none():
    assert can(quadratic(keep=["a", "b", "c"])).startswith("There was no candidate to select")


def test_the_candidates_are_stated():
    assert equation_notes(example("pair").result)[0] == "Candidates: linear terms."
    assert equation_notes(example("shared").result)[0] == "Candidates: 2 shared fields."
    assert equation_notes(example("sde").result)[0] == "The model was dy = (a*x - b*y) dt + (s) dW."


def test_forced_terms_are_not_findings():
    fit = quadratic(keep=["b"], exclude=["c"])
    assert conclusions.headline(fit.result) == "1 term selected, 1 forced in"
    assert "not selected by the data: b." in cannot(fit)
    assert "never tested: c." in cannot(fit)


def test_a_term_in_doubt_is_neither_a_finding_nor_a_constant():
    model = {"kind": "quadratic", "names": ["a", "b"], "estimate": [9, 2.9], "covariance": [[1, 0], [0, 1]]}
    fit = fit_of(model=model)
    assert conclusions.headline(fit.result) == "1 term selected, 1 in doubt"
    assert "The best model also has b," in cannot(fit) and not estimates.constants(fit.result)
    (row,), _ = estimates.table(estimates.doubtful_terms(fit.result))
    *_, last = csv.DictReader(io.StringIO(coefficients_csv(fit.result)))
    assert (row.name, row.probability, last["in_support"]) == ("b", f"{float(last['probability']):.2f}", "false")


def test_each_doubt_names_its_terms():
    coefficients = [
        Coefficient(name="firm", estimate=1, ci=[0.5, 1.5]),
        Coefficient(name="twin", estimate=1, ci=[0, 1.5], rivals=["other"], note="It has rivals."),
        Coefficient(name="fast", estimate=1, reason="Sample more often."),
        Coefficient(name="faster", estimate=1, reason="Sample more often."),
    ]
    dropped = [Dropped(name="flat", reason="It is constant.")]
    fit = changed(quadratic(), coefficients=coefficients, support=[c.name for c in coefficients], dropped=dropped)
    assert "excludes zero for 1 of the 4 terms: firm." in can(fit)
    for doubt in (
        "reaches zero for twin:",
        "tell twin from other.",
        "Do not quote the estimates of fast, faster:",
        "flat: It is constant.",
    ):
        assert doubt in cannot(fit)
    rows, footnotes = estimates.table(estimates.terms(fit.result))
    assert [row.remark for row in rows] == ["", "(1) or else other", "(2)", "(2)"]
    assert footnotes == ["(1) It has rivals.", "(2) Sample more often."]


def test_the_reading_of_a_file_is_told(tmp_path):
    lines = [f"{i};{(i * 37) % 11},5;{'' if i == 9 else (i * 17) % 7};lab" for i in range(60)]
    (tmp_path / "data").write_text("\n".join(["time;a;b;site", *lines]))
    facts = dict(data_facts(fit_of(read_file(tmp_path / "data"), estimator={"scheme": "euler"}).result.data))
    assert "separated by semicolons, decimal comma, names on line 1" in facts["File"]
    assert "59 in 1 trajectory; 1 more left out for a missing cell" in facts["Rows"]
    assert facts["Left out"].startswith("site: ")


def test_the_csv_keeps_every_digit():
    result = example("pair").result
    rows = list(csv.DictReader(io.StringIO(coefficients_csv(result))))
    assert [row["name"] for row in rows if row["in_support"] == "true"] == result.support
    for row, each in zip(rows, result.coefficients, strict=True):
        columns = ("estimate", "std_error", "ci_lower", "ci_upper", "p_value", "wald_lower", "wald_upper", "level")
        expected = [each.estimate, each.std_error, *each.ci, each.p_value, *each.wald_ci, 0.95]
        assert [float(row[column]) for column in columns] == expected


def test_no_cell_of_the_csv_is_a_formula():
    coefficients = [
        Coefficient(name='=1+"1",2', estimate=-3, rivals=["@a", "b"]),
        Coefficient(name=" -x;=1", estimate=1),
    ]
    first, second = csv.DictReader(
        io.StringIO(coefficients_csv(changed(quadratic(), coefficients=coefficients).result))
    )
    assert (first["name"], first["rivals"], second["name"]) == ('\'=1+"1",2', "'@a | b", "' -x;'=1")
    assert (first["estimate"], first["ci_lower"]) == ("-3.0", "")
