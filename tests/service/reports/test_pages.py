from concurrent.futures import ThreadPoolExecutor
from functools import cache
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from driftfit.core.result.fit import Fit
from driftfit.core.result.study import Failure, Outcome
from driftfit.core.runtime import Runtime
from driftfit.core.spec.study import StudyRequest
from driftfit.core.studies import run_study
from driftfit.service.reports import fit_plots, fit_report, structure, study_plots, study_report
from driftfit.service.reports.plot import POSITIVE
from tests.documents import ROOT, run_python
from tests.jobs import NETWORK, driven_pair
from tests.service.reports.browser import survey
from tests.service.reports.fits import EXAMPLES, ODD_NAMES, changed, example, fit_of, quadratic

USUAL = {"verdict", "equations", "conclusions", "coefficients", "path", "data", "checks", "settings"}


@cache
def study():
    request = {
        "simulation": {"preset": NETWORK},
        "estimators": [{"label": ODD_NAMES[0]}, {"method": "mle"}],
        "sweep": {"horizon": [20, 200]},
        "replicates": 4,
        "seed": 1,
    }
    return run_study(StudyRequest.model_validate(request), Runtime(threads=1), None)


def failed_study():
    failure = Failure(message="The record is too short.", count=4)
    outcomes = [Outcome(estimator=name, succeeded=0, failed=4, failures=[failure]) for name in study().estimators]
    point = study().points[0].model_copy(update={"outcomes": outcomes})
    return study().model_copy(update={"points": [point], "record_lengths": []})


def drawn(plot):
    figure = Figure()
    plot.draw(figure)
    return figure.axes[0]


def texts(plot):
    return [node.text for node in ElementTree.fromstring(plot.render()).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """Fits go through JSON first, as they do in the service."""
    pages = {name: fit_report(Fit.model_validate_json(example(name).model_dump_json())) for name in EXAMPLES}
    pages |= {"study": study_report(study()), "failed": study_report(failed_study())}
    assert max(map(len, pages.values())) < 2_000_000
    return survey(pages, tmp_path_factory.mktemp("pages"), narrow=("odd", "null", "study"))


def test_every_page_is_whole_by_itself_and_fits_its_window(views):
    for view, seen in views.items():
        assert seen["active"] == 0, view
        assert seen["overflow"] <= 0, view
        assert seen["images"] or view[0] == "failed", view
        assert all(image["width"] > 0 and len(image["alt"]) > 20 for image in seen["images"]), view


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("pair", USUAL | {"structure"}),
        ("hawkes", USUAL | {"structure"}),
        ("shared", USUAL),
        ("sde", USUAL),
        ("cox", USUAL),
        ("quadratic", USUAL - {"data", "verdict"}),
        ("study", {"conclusions", "errors", "estimates", "detection", "figures", "settings"}),
    ],
)
def test_each_kind_has_its_sections(views, name, sections):
    assert set(views[name, 1000]["sections"]) - {"warnings", "derived"} == sections


@pytest.mark.parametrize("name", sorted(set(EXAMPLES) - {"large"}))
def test_the_equations_terms_and_warnings_are_in_view(views, name):
    result = example(name).result
    warnings = [check.message for check in result.diagnostics.values() if check.status == "warning"]
    for text in (*result.equations, *result.support, *warnings):
        assert text in views[name, 1000]["text"]


def test_a_thousand_variables_take_a_few_screens(views):
    assert views["large", 1000]["height"] < 2 * views["pair", 1000]["height"]
    assert "992 more equations" in views["large", 1000]["text"]
    assert any(image["alt"].startswith("Bar charts of links") for image in views["large", 1000]["images"])


def test_names_stay_text_in_the_page(views):
    assert all(name in views["odd", 1000]["text"] for name in ODD_NAMES)
    assert ODD_NAMES[0] in views["study", 1000]["text"]


def test_a_missing_interval_is_explained_once_under_each_table(views):
    result, text = example("null").result, views["null", 1000]["text"]
    (reason,) = {each.reason for each in result.coefficients if each.ci is None}
    assert text.count(f"(1) {reason}") == 3
    assert "white:white" not in texts(fit_plots.intervals(result))


def test_a_dated_record_is_drawn_against_its_dates():
    days = np.datetime64("1999-12-31") + 2 * np.arange(len(driven_pair()))
    fit = fit_of(driven_pair().with_columns(t=pl.Series(days)))
    drawn_days = drawn(fit_plots.record(fit.details.series, fit.result)).lines[0].get_xdata()
    assert (drawn_days[0], drawn_days[-1]) == (days[0], days[-1])
    ancient = fit.result.data.model_copy(update={"time_origin": "0001-01-01"})
    plot = fit_plots.record(fit.details.series, changed(fit, data=ancient).result)
    assert "time; unit: day, from 0001-01-01" in texts(plot)


def test_terms_whose_names_shorten_alike_keep_their_own_curves():
    fit = quadratic([f"{'a' * 30}{middle}{'z' * 30}" for middle in "123"])
    assert len(drawn(fit_plots.penalty_path(fit.details.path, fit.result.support)).get_legend().texts) >= 2


def test_failed_fits_are_a_warning(views):
    assert "gave no fit for 4 records, which" in views["failed", 1000]["text"]


def test_names_stay_text_in_plots_whatever_the_users_own_style():
    plot = fit_plots.intervals(quadratic(["$\\nonsense{$ <b>", "b", "価格\x00"]).result)
    with matplotlib.rc_context({"text.usetex": True}):
        assert {"$\\nonsense{$ <b>", "価格\\x00"} <= set(texts(plot))
        assert plot.render("png").startswith(b"\x89PNG")


def test_an_arrow_runs_from_the_driver_to_the_driven():
    result = example("pair").result
    plot = structure.network(result, structure.entries(result))
    assert plot.alt == "Network with 1 link: x to y."
    axes = drawn(plot)
    (_, arrow), places = axes.patches, {text.get_text(): text.get_position() for text in axes.texts}
    start = axes.transData.inverted().transform(arrow.get_transform().transform(arrow.get_path().vertices[0]))
    assert np.linalg.norm(start - places["x"]) < np.linalg.norm(start - places["y"])
    assert matplotlib.colors.same_color(arrow.get_edgecolor(), POSITIVE)


def test_the_heat_map_has_a_row_for_each_equation():
    result = example("pair").result
    values = {each.name: each.estimate for each in result.coefficients}
    cells = drawn(structure.heat_map(result, structure.entries(result))).images[0].get_array()
    assert cells.tolist() == [[values["x:x"], None], [values["y:x"], values["y:y"]]]


def test_the_interval_plot_draws_the_reported_limits():
    result = quadratic().result
    bars = drawn(fit_plots.intervals(result)).collections[0].get_segments()
    assert [bar[:, 0].tolist() for bar in bars] == [each.ci for each in result.coefficients]


def test_study_plots_draw_the_studys_figures():
    result = study()
    for place, bars in enumerate(drawn(study_plots.measure(result, "l2_error")).containers):
        expected = [[point.value, point.outcomes[place].l2_error.mean] for point in result.points]
        assert bars.lines[0].get_xydata().tolist() == expected
    cells = drawn(study_plots.estimates(result)).images[0].get_array().filled(0)
    assert cells[0].tolist() == list(result.points[-1].example_truth.values())
    grid, density = drawn(study_plots.statistic(result)).lines[0].get_data()
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.05)
    assert np.trapezoid(grid * density, grid) == pytest.approx(result.points[-1].outcomes[0].statistic.mean, abs=0.15)


def test_pages_made_at_once_are_the_same():
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(fit_report, [example("quadratic")] * 3))) == 1


def test_the_documented_example_runs(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    run_python("reports.md")
    assert "dLCau = (" in (tmp_path / "report.html").read_text("utf-8")
    assert (tmp_path / "residuals.png").read_bytes().startswith(b"\x89PNG")
