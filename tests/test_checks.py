from collections import namedtuple
from dataclasses import make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sdre_id import SdreIdError, checks

STAMPS = pd.date_range("2026-03-29 00:59:59.98", periods=4, freq="10ms", tz="UTC")
LOCAL = STAMPS.tz_convert("Europe/Rome")  # summer time starts at the third one


@pytest.mark.parametrize(
    "value",
    [(1, 2), [[1], [2]], np.float32([[1, 2]]), [1 + 1e-17j, 2], sparse.csr_array([[1, 2]])],
)
def test_vectors_as_users_type_them(value):
    assert checks.vector("x", value, 2).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, [2, 3]], "equal length"),
        ([1, 2j], "imaginary"),
        ([1, None], "nan at index 1"),
        (np.ma.masked_equal([1, 2], 2), "nan at index 1"),
    ],
)
def test_what_is_not_a_vector_is_named(value, message):
    with pytest.raises(SdreIdError, match=message):
        checks.vector("x", value)


@pytest.mark.parametrize(
    "dt",
    [
        0.01,
        timedelta(milliseconds=10),
        pd.Timedelta("10ms"),
        STAMPS.freq,
        np.array(np.timedelta64(10, "ms")),
        np.timedelta64(10**7, "ns"),
        np.timedelta64(1, "10ms"),
    ],
)
def test_a_duration_is_seconds(dt):
    assert checks.duration("dt", dt) == 0.01


@pytest.mark.parametrize(
    "steps",
    [
        np.diff(STAMPS.tz_convert(None).to_numpy()),
        np.diff(LOCAL),
        LOCAL[1:] - LOCAL[:-1],
        pd.Series(STAMPS).diff()[1:],
        [0.01, np.timedelta64(10**7, "ns"), timedelta(seconds=0.01)],
    ],
)
def test_steps_are_seconds(steps):
    assert checks.vector("dt", checks.seconds("dt", steps)).tolist() == [0.01] * 3


@pytest.mark.parametrize(
    "stamps",
    [
        STAMPS,
        LOCAL,
        STAMPS.tz_convert(None).to_numpy(),
        LOCAL.to_pydatetime(),
        pd.Series(LOCAL),
        STAMPS - STAMPS[0],
    ],
)
def test_times_count_from_the_first_without_loss(stamps):
    assert checks.times("t", stamps).tolist() == [0, 0.01, 0.02, 0.03]


def test_the_origin_joins_types_zones_and_units():
    _, origin = checks.time("t", datetime(2026, 1, 1, tzinfo=UTC))
    later = datetime(2026, 1, 1, 2, tzinfo=timezone(timedelta(hours=1)))
    assert checks.time("t", later, origin) == (3600, origin)
    assert checks.time("t", pd.Timestamp("2026-01-01 00:00:00.000000001Z"), origin)[0] == 1e-9
    _, origin = checks.time("t", np.datetime64("2026-01"))
    assert checks.time("t", date(2026, 1, 2), origin)[0] == 86400
    assert checks.times("t", np.array(["2262", "2263"], "M8[Y]"))[1] == 365 * 86400
    assert checks.time("t", 7) == (7, "zero")


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: checks.duration("dt", np.timedelta64(1, "M")), "no fixed length"),
        (lambda: checks.duration("dt", pd.offsets.MonthEnd()), "length varies"),
        (lambda: checks.duration("dt", pd.NaT), "NaT"),
        (lambda: checks.seconds("dt", pd.Series(STAMPS).diff()), "NaT"),
        (lambda: checks.seconds("dt", LOCAL), "is a date"),
        (lambda: checks.time("t", pd.NaT), "NaT"),
        (lambda: checks.time("t", np.datetime64("NaT", "s")), "NaT"),
        (lambda: checks.time("t", STAMPS[0], "zero"), "same kind"),
        (lambda: checks.time("t", 1.0, "2026-01-01"), "same kind"),
        (lambda: checks.time("t", STAMPS[0], "2026-01-01"), "without a time zone"),
        (lambda: checks.array("x", STAMPS.tz_convert(None).to_numpy()), "dates or durations"),
        (lambda: checks.array("x", [np.timedelta64(1, "ns"), 0.5]), "dates or durations"),
        (lambda: checks.array("x", pd.DataFrame({"t": STAMPS, "y": 1})), "column of times"),
        (lambda: checks.count("steps", np.timedelta64(3, "s")), "dates or durations"),
        (lambda: checks.labelled("mu", pd.Series([1, 2], ["a", "a"])), "each label once"),
        (lambda: checks.mapping("mu", [1, 2], "{'a': 1}"), "pass a dict"),
    ],
)
def test_what_is_ambiguous_is_refused(read, message):
    with pytest.raises(SdreIdError, match=message):
        read()


BY_NAME = {"b": 2.0, "a": 1.0}
RECORDS = np.array([(2, 1)], [("b", float), ("a", float)])


@pytest.mark.parametrize(
    "value",
    [
        BY_NAME,
        pd.Series(BY_NAME),
        pd.DataFrame([BY_NAME]),
        pd.DataFrame([BY_NAME], ["fit"]),
        pd.Series(BY_NAME).to_frame(),
        pd.Series(BY_NAME).to_frame("value"),
        namedtuple("Row", BY_NAME)(**BY_NAME),
        make_dataclass("Row", BY_NAME, slots=True)(**BY_NAME),
        SimpleNamespace(**BY_NAME),
        RECORDS,
        RECORDS[0],
    ],
)
def test_labels_are_read(value):
    assert checks.labelled("mu", value) == BY_NAME


def test_a_table_gives_its_rows_or_columns():
    table = pd.DataFrame({"mean": [1, 2], "std": [3, 4]})
    assert list(checks.labelled("prior", table)["std"]) == [3, 4]
    assert list(checks.labelled("prior", table.set_axis(["a", "b"]))["b"]) == [2, 4]


@pytest.mark.parametrize("value", [[1], (1,), np.ones(2), 1, pd.Series([1]), pd.DataFrame([[1]])])
def test_positions_are_not_labels(value):
    assert checks.labelled("mu", value) is None


@pytest.mark.parametrize("shape", [(5, 5), (3, 5), (6, 6)])
def test_stored_diagonals_become_dense(shape):
    matrix = sparse.dia_array((np.arange(1.0, 26).reshape(5, 5), [-7, -2, 0, 4, 6]), shape)
    assert (checks.dense(matrix) == matrix.toarray()).all()
