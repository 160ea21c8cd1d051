"""What typed ODEs and PDEs share: their choice of A(x), and their printout."""

import copy
from abc import abstractmethod
from typing import Any

import sympy
from sympy import Expr, S, Symbol
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from ...checks import Array
from ..system import System
from .factors import Factors
from .formulas import bounded, power, quotient
from .reading import Equations

MATRIX_UP_TO = 8  # states; a wider matrix doesn't fit the page
NAMES = {"absolute": "abs", "minimum": "min", "maximum": "max", "log": "log", "sign": "sign"}


class Typed(System):
    """A system that `equations` state."""

    def __init__(self, equations: Equations) -> None:
        self.equations, self.space = equations, equations.space
        self.terms, self.varying = equations.terms, equations.varying
        self.input_names, self.inputs = equations.input_names, len(equations.input_names)
        self.B_varies, self.depends_on_time = equations.B_varies, equations.depends_on_time
        self.ranks = equations.ranks()
        self._driven: dict[tuple[str, ...], Typed] = {}
        self._build()

    @abstractmethod
    def _build(self) -> None:
        """Compile the equations, with the A(x) that `ranks` give."""

    def driven(self, B: Array) -> "Typed":
        acts = self.space.mean(B.any(axis=1).astype(float))
        names = tuple(name for name, share in zip(self.space.names, acts, strict=True) if share)
        if names not in self._driven:
            other = self._driven[names] = copy.copy(self)
            other.ranks = self.equations.ranks(names)
            if len(set(other.ranks.values())) > 1 and len(self.space.names) > 1:
                other._build()
        return self._driven[names]

    def lines(self) -> list[str]:
        return [f"{left} = {right}" for left, right in self._stated(_Text(self.equations))]

    def _stated(self, printer: Any) -> list[tuple[str, str]]:
        """Return both sides of each equation, but for those that only name a rate."""
        lefts = [printer.doprint(Symbol(field.rate)) for field in self.space.fields]
        rights = [printer.show(rate) for rate in self.equations.rates.values()]
        return [(left, right) for left, right in zip(lefts, rights, strict=True) if left != right]

    def describe(self, latex: bool) -> str:
        eq = self.equations
        printer: Any = (_Latex if latex else _Text)(eq)
        no_input = {s: S.Zero for s, v in eq.variables.items() if v.kind == "input"}
        split = Factors(self.ranks, {}).split
        lefts = [printer.doprint(Symbol(field.rate)) for field in self.space.fields]
        rows = [split(rate.xreplace(no_input))[0] for rate in eq.rates.values()]

        def product(z: Symbol, slope: Expr) -> str:
            shown = printer.show(z)
            if (v := eq.variables[z]).inner is not None:
                shown = printer.outer(v, row(split(v.inner.xreplace(no_input))[0]))
            return printer.entry.format(printer.show(slope), shown)

        def place(z: Symbol) -> tuple[Any, ...]:
            kind, name, orders, inner = eq.variables[z]
            return (list(eq.rates).index(name), orders) if inner is None else (-1, kind, z.name)

        def row(slopes: Any) -> str:
            used = sorted((z for z in slopes if slopes[z] != 0), key=place)
            return " + ".join(product(z, slopes[z]) for z in used) or "0"

        if latex:
            lines = [f"{left} &= {right}" for left, right in self._stated(printer)]
            if self.space.axes or len(rows) > MATRIX_UP_TO:
                lines += [rf"(A\,x)_{{{i + 1}}} &= {row(slopes)}" for i, slopes in enumerate(rows)]
            else:
                x = [eq.symbol("scalar", name) for name in eq.rates]
                cells = (" & ".join(printer.show(a.get(z, S.Zero)) for z in x) for a in rows)
                lines.append(r"A &= \begin{bmatrix}" + r" \\ ".join(cells) + r"\end{bmatrix}")
            return r"$$\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}$$"
        rule = ["factor_out"] * bool(eq.preferred) + ["the highest derivative"] * bool(eq.fields)
        rule.append("the state that the inputs reach first")
        return "\n".join(
            [
                *self.lines(),
                f"A(x) x, with its entries in [ ]. A product goes to {', then to '.join(rule)}:",
                *(f"  {left}: {row(slopes)}" for left, slopes in zip(lefts, rows, strict=True)),
            ]
        )


class _Printer:
    """Shows an expression in the user's own names."""

    outer: Any
    doprint: Any

    def __init__(self, equations: Equations) -> None:
        super().__init__()
        self._equations = equations

    def show(self, expression: Expr) -> str:
        names = {}
        for symbol in expression.free_symbols:
            v = self._equations.variables[symbol]
            if v.inner is not None:
                names[symbol] = _Verbatim(self.outer(v, self.show(v.inner)))
            else:
                suffix = "".join(map(str.__mul__, self._equations.positions, v.orders))
                join = (
                    ""
                    if not suffix or self._equations.fields.get(v.name, v.name) != v.name
                    else "_"
                )
                names[symbol] = Symbol(v.name + join + suffix)
        expression = expression.replace(quotient, lambda a, b, *_: a / b)
        expression = expression.replace(bounded, lambda a, _: a)
        expression = expression.replace(power, lambda a, b: sympy.Pow(a, b, evaluate=False))
        expression = expression.replace(lambda e: type(e).__name__ in NAMES, _renamed)
        return self.doprint(expression.xreplace(names)).replace("**", "^")

    def _print_Float(self, value: Any) -> str:
        return f"{float(value):.12g}"

    def _print__Verbatim(self, symbol: Symbol) -> str:
        return symbol.name


class _Verbatim(Symbol):
    """A symbol whose name is already printed."""


class _Text(_Printer, StrPrinter):
    entry = "[{}]*{}"

    def outer(self, v: Any, inner: str) -> str:
        if v.kind == "point":
            return f"{inner}({', '.join(f'{x:g}' for x in v.orders)})"
        return f"integral({inner})" if v.kind == "integral" else f"({inner})_{v.name}"


class _Latex(_Printer, LatexPrinter):
    entry = r"\left[{}\right] {}"

    def outer(self, v: Any, inner: str) -> str:
        if v.kind == "point":
            return rf"{{\left. {inner} \right|_{{{', '.join(f'{x:g}' for x in v.orders)}}}}}"
        if v.kind == "integral":
            return rf"{{\int \left({inner}\right) dx}}"
        return rf"{{\left({inner}\right)_{{{self.doprint(Symbol(v.name))}}}}}"

    def _print_Float(self, value: Any) -> str:
        digits, _, exponent = f"{float(value):.12g}".partition("e")
        return rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else digits


def _renamed(call: Expr) -> Expr:
    return sympy.Function(NAMES[type(call).__name__])(*call.args)
