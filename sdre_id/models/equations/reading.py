"""What typed equations say about their states, inputs and parameters."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from sympy import Add, Expr, S, Symbol

from ... import checks
from ...errors import InputError
from ..boundary import Boundary
from ..grid import Grid
from ..profiles import Profile, is_profile
from ..space import Space
from ..terms import Parameter, name_list
from .expressions import Reader
from .factors import value_at
from .formulas import degree, gradient

STATES = ("field", "scalar")
OUTER = ("divergence", "integral", "point")


class Equations(Reader):
    """Typed equations with their options, which `Library.from_equations` describes.

    Attributes:
        space: The `Space` of the states.
        input_names: The names of the inputs, up to the last that the text uses.
        terms: A `Parameter` for each entry of θ.
        positions_in_theta: The slice of θ for each parameter's name.
        varying: The `Profile` of each varying coefficient that is to be learnt.
        given: The profiles that are known, as functions or as values on `grid`.
    """

    def __init__(
        self,
        text: Any,
        *,
        grid: Grid | None,
        boundary: Any,
        known: Mapping[str, Any],
        varying: Any,
        inputs: Any,
        factor_out: Any,
    ) -> None:
        lines = [text] if isinstance(text, str) or not isinstance(text, Iterable) else list(text)
        if not all(isinstance(line, str) for line in lines):
            raise InputError(f"equations is {text!r}; pass text, such as \"q'' = -k*q + u\".")
        self.grid = Space.of(None, grid).grid
        self.given = {name: value for name, value in known.items() if is_profile(value)}
        self._counts = checks.mapping("varying", varying, "{'k': 8}")
        self._counts = {name: d for name, d in self._counts.items() if name not in known}
        profiles = [*self.given, *self._counts]
        if profiles and grid is None:
            raise InputError(
                f"{profiles[0]} is to vary in space; pass grid=, or one number for it."
            )
        inputs = None if inputs is None else name_list("inputs", inputs)
        super().__init__("\n".join(lines), len(grid.axes) if grid else 0, inputs, profiles)
        self.space = Space(self._grids(boundary))
        self.preferred = name_list("factor_out", () if factor_out is None else factor_out)
        _among("factor_out", self.preferred, "state", self.space.names)
        self._used = {s: self.variables[s] for rate in self.rates.values() for s in self._all(rate)}
        self.input_names = self._input_names(inputs)
        self.check_affine(dict.fromkeys(self._of_kind("input"), 1))

        names = {v.name for v in self._used.values() if v.kind in ("parameter", "profile")}
        names_in_order = sorted(names, key=self.places.__getitem__)
        _among("known", known, "parameter", names_in_order)
        _among("varying", self._counts, "parameter", names_in_order)
        self.varying: dict[str, Profile] = {}
        self.positions_in_theta: dict[str, slice] = {}
        self.terms: list[Parameter] = []
        learnt = [name for name in names_in_order if name not in self.given]
        linear = self._linear(sorted(learnt, key=lambda name: name in known))
        for name in learnt:
            start, entries = len(self.terms), (name,)
            if name in self._counts and grid:
                self.varying[name] = Profile(name, grid, self._counts[name], start)
                entries = self.varying[name].names  # type: ignore[assignment]
            self.positions_in_theta[name] = slice(start, start + len(entries))
            declared = self._declared(name)
            self.terms += [Parameter(entry, name in linear, *declared) for entry in entries]
        self.depends_on_time = bool(self._of_kind("time"))
        slopes = (gradient(self._flat(rate)) for rate in self.rates.values())
        gains = [slope[u] for slope in slopes for u in self._of_kind("input") if u in slope]
        self.B_varies = any(self.among(gain, *STATES) for gain in gains)

    def check_affine(self, inputs: Mapping[Symbol, float]) -> None:
        """Refuse an equation of a degree above 1 in the inputs."""
        degrees = self._degrees(inputs)
        for name, line in self._lines.items():
            if name in self._states and degree(self._value(name, 0), degrees) > 1:
                raise self.slip(
                    line.at,
                    f"{line.word} is not affine in the input. Move a saturation to limits=, or "
                    "make the input a state and its rate the input.",
                )

    def ranks(self, driven: Iterable[str] = ()) -> dict[Symbol, tuple[float, ...]]:
        """Return the order in which variables claim a product for their column of A(x).

        SDRE feedback freezes A(x), so a coefficient should hold the states that it moves least.
        After the user's `factor_out` and the highest derivative, which decides the type of a PDE,
        the state that the inputs reach in the fewest integrations at the origin comes first.
        `driven` are the states on which inputs act that the text doesn't show.
        """
        at_ends = [f.name for f in self.space.fields if f.grid and f.grid.end_values()[1].size]
        flat = {name: self._flat(rate) for name, rate in self.rates.items()}
        reached = {*driven, *at_ends, *(name for name in flat if self.among(flat[name], "input"))}
        origin = {s: S.Zero for s, v in self.variables.items() if v.kind in (*STATES, "input")}
        sources = {
            name: {
                self.variables[s].name
                for s in self.among(f, *STATES)
                if value_at(gradient(f)[s], origin, {}) != 0
            }
            for name, f in flat.items()
        }
        steps: dict[str, float] = {}
        while new := reached - steps.keys():
            steps |= dict.fromkeys(new, len(steps))
            reached = {name for name in flat if sources[name] & new}

        def rank(symbol: Symbol, raised: int = 0) -> tuple[float, ...]:
            kind, name, orders, inner = self.variables[symbol]
            if inner is not None:
                return min(rank(s, kind == "divergence") for s in self.among(inner, *STATES))
            chosen = self.preferred.index(name) if name in self.preferred else math.inf
            return chosen, -sum(orders) - raised, steps.get(name, math.inf)

        return {s: rank(s) for s in self._used if self.holds_state(s)}

    def holds_state(self, symbol: Symbol) -> bool:
        """Say whether the symbol stands for something that depends on x."""
        return any(self.variables[s].kind in STATES for s in self._all(symbol))

    def _all(self, expression: Expr) -> Iterator[Symbol]:
        """Yield the symbols of an expression, and those inside its divergences and integrals."""
        for symbol in sorted(expression.free_symbols, key=str):
            yield symbol
            if (inner := self.variables[symbol].inner) is not None:
                yield from sorted(inner.free_symbols, key=str)

    def _of_kind(self, *kinds: str) -> list[Symbol]:
        return [symbol for symbol, variable in self._used.items() if variable.kind in kinds]

    def _flat(self, rate: Expr) -> Expr:
        """Return a rate with the dependence of its divergences and integrals laid open."""
        inner = {s: self.variables[s].inner for s in self.among(rate, "integral", "point")}
        return self.expanded(rate).xreplace(inner)

    def _degrees(self, degrees: Mapping[Symbol, float]) -> dict[Symbol, float]:
        inner = {s: degree(self.variables[s].inner, degrees) for s in self._of_kind(*OUTER)}
        return {**degrees, **inner}

    def _symbols_of(self, name: str) -> list[Symbol]:
        return [s for s, v in self.variables.items() if v.name == name and v.inner is None]

    def _linear(self, names: list[str]) -> list[str]:
        """Return parameters in which f is jointly affine. Of two in a product, the first counts."""
        linear: list[str] = []
        chosen: dict[Symbol, float] = {}
        held = [
            (rate, {self.variables[s].name for s in self._all(rate)})
            for f in self.rates.values()
            for rate in Add.make_args(f)
        ]
        for name in names:
            trial = chosen | dict.fromkeys(self._symbols_of(name), 1)
            degrees = self._degrees(trial)
            if all(degree(summand, degrees) <= 1 for summand, inside in held if name in inside):
                linear, chosen = [*linear, name], trial
        return linear

    def _declared(self, name: str) -> tuple[bool, int, int]:
        """Return whether ∂f/∂θ holds an input, its order of derivative, and its dissipation."""
        symbols, order, inputs, signs = self._symbols_of(name), 0, False, set()
        for state, rate in self.rates.items():
            slopes = gradient(self._flat(rate))
            for symbol in slopes.keys() & symbols:
                column, fields = slopes[symbol], self.among(slopes[symbol], "field")
                inputs |= bool(self.among(column, "input"))
                order = max([order, *(sum(self.variables[z].orders) for z in fields)])
                if not any(self.variables[symbol].orders):  # k_x comes with (k y_x)_x
                    signs |= {self._damping(state, term) for term in Add.make_args(column)}
        return inputs, order, signs.pop() if len(signs) == 1 else 0

    def _damping(self, state: str, term: Expr) -> int:
        """Return the sign with which a multiple of the state's own even derivative damps it."""
        factor, z = term.as_coeff_Mul()
        if not z.is_Symbol or (v := self.variables[z]).name != state or np.mod(v.orders, 2).any():
            return 0
        return (1 if sum(v.orders) % 4 else -1) * (1 if factor > 0 else -1)

    def _grids(self, boundary: Any) -> dict[str, Grid | None]:
        own = list(dict.fromkeys(self.fields.values()))
        if self.grid is None or not own:
            if self.grid is not None or boundary is not None:
                raise InputError(
                    "grid= and boundary= need each other, and a field: write y_t = ..."
                )
            return dict.fromkeys(self.rates)
        ends = boundary if isinstance(boundary, Mapping) else dict.fromkeys(own, boundary)
        _among("boundary", ends, "field", own)
        grids = {
            name: self.grid.with_boundary(end) for name, end in ends.items() if end is not None
        }
        grids = dict.fromkeys(own, self.grid) | grids
        for name, grid in grids.items():
            if [a.periodic for a in grid.axes] != [a.periodic for a in self.grid.axes]:
                raise InputError(
                    f"The boundary of {name} is {ends[name]!r} on {self.grid}; make the grid and "
                    "all its fields periodic along the same axes."
                )
        for rate, name in self.fields.items():
            grids.setdefault(rate, _of_rate(grids[name]))
        return {name: grids.get(name) for name in self.rates}

    def _input_names(self, inputs: list[str] | None) -> tuple[str, ...]:
        used = [self.variables[symbol].name for symbol in self._of_kind("input")]
        if inputs is not None:
            at_ends = {e.input for axis in self.space.axes for e in axis.ends}
            free = [name for k, name in enumerate(inputs) if k not in at_ends]
            parameters = [self.variables[symbol].name for symbol in self._of_kind("parameter")]
            _among("inputs", free, "name in the equations", used + parameters)
            return tuple(inputs)
        if "u" in used and len(used) > 1:
            raise self.slip(self.places["u"], "there are numbered inputs too; write u1 for u.")
        count = max((int(re.sub(r"\D", "", name) or 0) for name in used), default=0)
        return tuple(f"u{k + 1}" for k in range(count)) or tuple(used)


def _of_rate(grid: Grid) -> Grid:
    """Return the grid of y_t. Its boundary values are the rates of constants, which are zero."""
    ends = [[Boundary(end.kind, transfer=end.transfer) for end in a.ends] for a in grid.axes]
    return grid.with_boundary(ends if len(ends) == 2 else ends[0])


def _among(what: str, given: Iterable[Any], kind: str, names: Iterable[str]) -> None:
    for name in given:
        if name not in names:
            raise InputError(f"{what} has {name!r}, which is no {kind}; use one of {list(names)}.")
