"""From an expression f to the form f = Σ a_z (z − z₀) + f₀, whose a_z are the entries of A(x).

The z are the states and their derivatives, and z₀ is what boundary values leave of them at x = 0.

    sum         each summand by itself
    product     g h = (g − g₀) h + g₀ h, where g is the factor that ranks first
    function    φ(g) = (φ(g) − φ(g₀))/(g − g₀) · (g − g₀) + φ(g₀), with the limit φ' at g = g₀
    singular    f = (f/z) z, where f has no value at the origin, as with exp(−1/T)
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

import sympy
from sympy import Add, Expr, Mul, S, Symbol

from .formulas import (
    SMOOTH,
    absolute,
    apply,
    bounded,
    gradient,
    log,
    maximum,
    minimum,
    power,
    quotient,
)

NEAR = 1e-5  # below this distance φ' at the midpoint is nearer the truth than a rounded quotient
FAR = (
    1e8  # an exponential this large at the origin would cancel against A(x) x, and take its digits
)
LARGEST = 1e300
Slopes = Mapping[Symbol, Expr]


def value_at(expression: Expr, point: Mapping[Symbol, Expr], seen: dict[Expr, Any]) -> Expr | None:
    """Return the expression with these values put in, or None if a part of it is singular there."""
    if expression not in seen:
        if point.keys().isdisjoint(expression.free_symbols) or expression.is_Atom:
            return point.get(expression, expression)
        parts = [value_at(argument, point, seen) for argument in expression.args]
        if None in parts:
            value = None
        elif isinstance(expression, power) and parts[0] == 0:
            value = None if parts[1] == 0 or S(parts[1]).could_extract_minus_sign() else S.Zero
        else:
            value = apply(expression.func, *parts)
        large = value is not None and value.is_number and abs(float(value)) > _bound(expression)
        seen[expression] = None if large else value
    return seen[expression]


class Factors:
    """Splits expressions in the variables that `ranks` orders, lowest first.

    `origin` holds z₀ for those variables for which it isn't zero.
    """

    def __init__(self, ranks: Mapping[Symbol, Any], origin: Mapping[Symbol, Expr]) -> None:
        self._ranks, self._zero = ranks, dict.fromkeys(ranks, S.Zero)
        self._origin = self._zero | dict(origin)
        self._at_zero: dict[Expr, Any] = {}
        self.split = cache(self._split)

    def _split(self, f: Expr) -> tuple[Slopes, Expr]:
        """Return the a_z and f₀."""
        if not (variables := self._variables(f)):
            return {}, f
        if f.is_Symbol:
            return {f: S.One}, self._origin[f]
        if f.is_Add:
            return _sum([(S.One, self.split(summand)) for summand in f.args])
        if f.is_Mul:
            return self._product(f.args)
        if not self._regular(f):
            f0 = (
                bounded(f.xreplace(self._origin), _bound(f))
                if all(map(self._origin.get, variables))
                else 0
            )
            moves = {z: z - self._origin[z] for z in variables}
            if len(moves) == 1:
                return {z: quotient(f - f0, move, 0, 0) for z, move in moves.items()}, S(f0)
            square = Add(*(move**2 for move in moves.values()))
            return {z: quotient((f - f0) * d, square, 0, 0) for z, d in moves.items()}, S(f0)
        if isinstance(f, power) and self._variables(f.args[1]):
            exponent = f.args[1] * log(f.args[0])
            return self._function(f, exponent, sympy.exp)
        if isinstance(f, minimum | maximum):
            a, b = sorted(f.args, key=lambda argument: not self._variables(argument))
            if not self._variables(b):
                return self._function(f, a, lambda g: f.func(g, b), kink=b)
            gap = self._function(f.func(a - b, 0), a - b, lambda g: f.func(g, 0))
            return _sum([(S.One, gap), (S.One, self.split(b))])
        return self._function(f, f.args[0], lambda g: f.func(g, *f.args[1:]))

    def _function(self, f: Expr, g: Expr, phi: Any, kink: Expr = S.Zero) -> tuple[Slopes, Expr]:
        slopes, g0 = self.split(g)
        f0, dummy = phi(g0), sympy.Dummy()
        if g0.is_number:
            f0 = _or_zero(value_at(phi(dummy), {dummy: g0}, {}))
        else:  # parameters may put the origin outside the domain, and then any f₀ will do
            f0 = bounded(f0, _bound(f))
        derivative = gradient(phi(dummy))[dummy]
        if g0 == 0 and f.is_Pow and f.exp.is_Integer:
            slope = g ** (f.exp - 1)
        elif g0 == f0 == 0 and not isinstance(f, power):
            slope = quotient(f, g, _or_zero(value_at(derivative, {dummy: g0}, {})), 0)
        else:
            near = NEAR if f.func.__name__ in SMOOTH else NEAR * absolute(g0 - kink)
            slope = quotient(f - f0, g - g0, derivative.xreplace({dummy: (g + g0) / 2}), near)
        return {z: slope * a for z, a in slopes.items()}, f0

    def _product(self, factors: tuple[Expr, ...]) -> tuple[Slopes, Expr]:
        keys = {g: self._key(g) for g in factors if self._variables(g)}
        best = min(keys.values())
        # Equals that vanish at the origin share the product, so that their order doesn't matter.
        equals = sorted((g for g in keys if keys[g] == best), key=lambda g: not g.is_Function)
        first = list({frozenset(self._variables(g)): g for g in equals}.values())
        first = first if all(self.split(g)[1] == 0 for g in first) else first[:1]
        parts = []
        for g in first:
            rest, (slopes, g0) = Mul(*(h for h in factors if h is not g)), self.split(g)
            vanishing = Add(*(h for h in Add.make_args(g) if self.split(h)[1] == 0))
            if g0 != 0 and vanishing != 0:  # as if the bracket were multiplied out
                return _sum(
                    [(rest, self.split(vanishing)), (S.One, self.split((g - vanishing) * rest))]
                )
            parts.append((rest / len(first), (slopes, S.Zero)))
            if g0 != 0:
                parts.append((g0, self.split(rest)))
        return _sum(parts)

    def _key(self, g: Expr) -> tuple[Any, ...]:
        """Rank a factor. One like cos θ or 1/T stays in the coefficient if another can serve."""
        at_zero = value_at(g, self._zero, self._at_zero)
        kind = 0 if at_zero == 0 or (g.is_Add and at_zero is not None) else 1 + self._regular(g)
        return kind, min(map(self._ranks.__getitem__, self._variables(g))), at_zero != 0

    def _regular(self, f: Expr) -> bool:
        return value_at(f, self._zero, self._at_zero) is not None

    def _variables(self, f: Expr) -> set[Symbol]:
        return f.free_symbols & self._ranks.keys()


def _bound(f: Expr) -> float:
    return FAR if f.func.__name__ in SMOOTH else LARGEST


def _or_zero(value: Expr | None) -> Expr:
    return S.Zero if value is None else value


def _sum(parts: list[tuple[Expr, tuple[Slopes, Expr]]]) -> tuple[Slopes, Expr]:
    """Return the split of Σ weight · f, from each weight and the split of its f."""
    summands = defaultdict(list)
    for weight, (slopes, _) in parts:
        for z, slope in slopes.items():
            summands[z].append(weight * slope)
    constant = Add(*(weight * f0 for weight, (_, f0) in parts))
    return {z: Add(*slopes) for z, slopes in summands.items()}, constant
