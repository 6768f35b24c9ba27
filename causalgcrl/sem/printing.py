"""Write exact values as text and LaTeX, however long their numbers and deep their nesting."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from textwrap import wrap
from typing import Any

from flint import fmpz
from sympy import Expr, Float, Rational
from sympy.printing.latex import LatexPrinter, greek_letters_set, latex_escape, translate
from sympy.printing.str import StrPrinter

from causalgcrl.errors import brief
from causalgcrl.intervals import Estimate
from causalgcrl.sem.exact import Unexpanded

MAX_SHOWN = 600
"""Text and LaTeX describe an expression of more characters than this instead of showing it."""

_SIGNS = {
    "->": r"\;\to\;", "<-": r"\;\gets\;", "<->": r"\;\leftrightarrow\;", "|": r"\mid",
    "~": r"\sim", "\\": r"\backslash", "^": r"\wedge", "≈": r"\approx",
}  # fmt: skip


class _Text(StrPrinter):  # type: ignore[misc]
    """Prints a shared subexpression once, and keeps the order of terms rather than sort them."""

    def __init__(self) -> None:
        super().__init__({"order": "none"})
        self._print: Any = cache(self._print)

    def _print_Rational(self, number: Rational) -> str:
        # Python refuses to write an integer of more than 4,300 digits.
        return str(fmpz(number.p)) + (f"/{fmpz(number.q)}" if number.q != 1 else "")

    _print_Integer = _print_Rational


def in_full(value: Expr) -> str:
    """The exact value in Python's syntax."""
    text: str = _Text().doprint(value)
    return text if len(text) > MAX_SHOWN else str(value)


def decimal(value: Expr) -> str:
    """A number to six significant digits, even beyond the range of floats."""
    return re.sub(r"\.?0*(?=e|$)", "", str(Float(value.evalf(20), 6)), count=1) or "0"


def as_text(value: Expr | Estimate | None) -> str:
    """A value for a reader: a short number with its decimal, and a long one as a decimal alone."""
    if value is None:
        return "undefined"
    if isinstance(value, Estimate):
        return "{:.4g} [{:.4g}, {:.4g}]".format(*value) if any(value) else "0"
    if isinstance(value, Unexpanded):
        return f"an expression in {brief(value.args, 8)}, too long to write out"
    if value.is_Float:
        return decimal(value)
    text = in_full(value)
    if len(text) <= 3 * MAX_SHOWN and (floats := value.atoms(Float)):
        text = in_full(value.xreplace({number: Float(number, 6) for number in floats}))
    if value.is_number and len(text) > 40:
        return f"≈ {decimal(value)}"
    if value.is_number and not value.is_Integer:
        return f"{text} ({decimal(value)})"
    return (
        text
        if len(text) <= MAX_SHOWN
        else f"an expression of {len(text):,} characters (see the JSON)"
    )


def as_latex(value: Expr | Estimate | None) -> str:
    text = as_text(value)
    if text.startswith("≈"):
        return r"\approx " + re.sub(r"e\+?(.*)", r" \\times 10^{\1}", text[2:])
    if value is None or isinstance(value, Estimate | Float) or text.startswith("an expression"):
        return latex_text(text)
    names = {symbol: latex_name(symbol.name) for symbol in value.free_symbols}
    return str(LatexPrinter({"symbol_names": names}).doprint(value))


def latex_rows(rows: Iterable[Any]) -> str:
    """An array of rows, each a label and a value, or else a sentence."""
    lines = []
    for row in rows:
        if isinstance(row, str):
            lines += [latex_text(line) + " &" for line in wrap(row, 70)]
        else:
            label = as_latex(row[0]) if isinstance(row[0], Expr) else latex_text(row[0])
            lines.append(f"{label} & {as_latex(row[1])}")
    return "\\begin{array}{ll}\n" + " \\\\\n".join(lines) + "\n\\end{array}"


def latex_text(text: str) -> str:
    """Plain text, for use in math mode. Nothing in it acts as a command."""
    # Signs stay outside \text, where LaTeX and MathJax agree on how to escape them.
    pieces = re.split(r"(<->|->|<-|[^A-Za-z0-9 .,:;()\[\]=/+'-])", text)
    return "".join(
        "{" + (_SIGNS.get(piece) or _word(piece)) + "}" if i % 2 else rf"\text{{{piece}}}"
        for i, piece in enumerate(pieces)
        if piece
    )


def latex_name(name: object) -> str:
    """A symbol's name in LaTeX: beta_2, beta[2] and β2 are all written as a subscripted beta."""
    spaced = re.sub(r"^([^\W\d_]+)(?=\d)", r"\1 ", str(name))
    head, *tail = map(_word, re.findall(r"[^\W_]+", spaced) or ["?"])
    return f"{head}_{{{','.join(tail)}}}" if tail else head


def _word(word: str) -> str:
    if len(word) == 1 and (name := unicodedata.name(word, "")).startswith("GREEK"):
        word = name.split()[-1].lower().replace("lamda", "lambda")
        word = word.title() if "CAPITAL" in name else word
    if word.lower() in greek_letters_set and (letter := translate(word)) != word:
        return str(letter)
    return (
        word
        if word.isdigit() or (len(word) == 1 and word.isalpha())
        else rf"\mathrm{{{latex_escape(word)}}}"
    )
