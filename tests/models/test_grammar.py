"""Slips in typed equations: each is refused, with its place."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdre_id import Boundary, Grid, Library, SdreIdError

GRID = Grid((0, 1), points=9)
DOUBLING = "a0 = y; " + "".join(f"a{k + 1} = sin(a{k}) + cos(a{k}); " for k in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y_t = 1 + @sinn(y)", "did you mean sin"),
        ("y_t = @a(1 + y)", r"a\*\(\.\.\.\)"),
        ("y_t = 2*@(y + sin(y)\nv_t = y", "never closed"),
        ("y_t = 2*y@)", "closes nothing"),
        ("y_t = y_xx\nv_t = @w_xx", "Line 2.* w, which has no equation"),
        ("@y_t = sin(u)", "not affine"),
        ("y_t = y\n@v_t = (u1*v)_x*u2", "not affine"),
        ("y_t = 2 @y", "operator is missing"),
        ("y_t = y +@", "is missing"),
        ("y_t = y @$ 2", "no meaning"),
        ("@m*y_tt = y", "one name"),
        ("y_t = y; @y_t = 1", "already"),
        ("r = 1 + @r; y_t = r", "by itself"),
        ("y_t = @y_yy", "are _x"),
        ("y_t = @y_tt", "no equation gives"),
        ("y_t = (y_xxx*y)@_xx", "over 4 derivatives"),
        ("y_t = y; @q' = y", r"integral\(y\)"),
        ("@y_t = integral(y)", "scalar state"),
        ("y_t = @sin", "is a function"),
        ("y_t = @max(y)", "two arguments"),
        ("y_t = @u + u2", "write u1"),
        ("y_t = y@/0", "no finite"),
        ("y_t = y*9^@9^9^9", "no finite"),
        ("y_t = y*exp(@exp(exp(exp(2))))", "no finite"),
        ("y_t = y^@1000000", "limit is 20"),
        ("y_t = (@y^20)^20", "400 as an exponent"),
        ("y_t = @eval(y)", "unknown"),
        ("y_t =@ __import__('os')", "missing"),
        ("y_t = y@.real", "no meaning"),
        ("@x_t = 1", "built in"),
    ],
)
def test_a_slip_is_pointed_at(text, message):
    with pytest.raises(SdreIdError, match=message) as caught:
        Library.from_equations(text.replace("@", ""), grid=GRID)
    *_, line, caret = str(caught.value).splitlines()
    marked = next(each for each in text.splitlines() if "@" in each)
    assert (line, caret) == ("    " + marked.replace("@", ""), " " * (4 + marked.index("@")) + "^")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "start with"),
        (5, {}, "pass text"),
        ("y_t = y" + " + y" * 5000, {}, "limit is 20000"),
        ("y_t = " + "sin(" * 3000 + "y" + ")" * 3000, {}, "nested over 50"),
        (DOUBLING + "y_t = a40", {}, "limit is 3000"),
        ("y_t = a0; a999 = y; " + "".join(f"a{k} = a{k + 1}; " for k in range(999)), {}, "nested"),
        ("y_t = " + "*".join(f"a{k}" for k in range(99)), {}, "99 factors"),
        ("y_t = y_xx", {}, "pass grid="),
        ("y' = y", {"grid": GRID}, "write y_t"),
        ("y_t = a*y", {"known": {"b": 1}}, r"'b', which is no parameter; use one of \['a'\]"),
        ("y_t = a*y", {"inputs": ["b"]}, "inputs has 'b'"),
        ("y_t = a*y", {"factor_out": ["a"]}, "no state"),
        ("y_t = a*y", {"varying": {"a": 3}}, "pass grid="),
        ("y_t = a*y", {"grid": GRID, "varying": {"a": 30}}, "at most"),
        ("y_t = y", {"grid": GRID, "boundary": {"v": "neumann"}}, "no field"),
        ("y_t = y", {"grid": GRID, "boundary": "periodic"}, "periodic along the same"),
        ("y_t = y_x^2", {"grid": GRID, "boundary": Boundary("dirichlet", input=0)}, "not affine"),
        ("y_tt = y_xt", {"grid": GRID, "boundary": Boundary("dirichlet", input=0)}, "rate of that"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_call_is_named(text, options, message):
    with pytest.raises(SdreIdError, match=message):
        Library.from_equations(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        "q'' = -q^2/2/a - -q'",
        "q″ = −0.5·q²/a + q’",
        "q_tt = -.5*q**2*a^-1 + q_{t};",
        ["q' = v  # speed", "v' = v", "     - 5e-1*q*q/a"],
    ],
)
def test_an_equation_may_be_spelt_in_many_ways(text):
    assert Library.from_equations(text).model([4]).f([2, 3]).tolist() == [3, 2.5]


def test_names_that_python_knows_are_only_names():
    library = Library.from_equations("exit' = -eval*exit + None + v0*power + x0")
    assert library.model([2, 3, 4, 5, 6]).f([1]) == 27


WORDS = "y v q y_x v_xx q' y_t a k u t x pi 0 2 1e300 .5 + - * / ^ ( ) )_x , ; = sin( log( min( y("


@settings(max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map("".join) | st.text(max_size=9))
def test_any_text_gives_a_library_or_a_clear_error(text):
    with contextlib.suppress(SdreIdError), np.errstate(all="ignore"):
        library = Library.from_equations(f"v_t = y; q' = q; y_t = {text}", grid=GRID)
        assert library.model(np.ones(len(library))).f(np.ones(15)).shape == (15,)
