"""Text to tree, by an allow-list and within limits."""

import math
import re
from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

from driftfit.core.errors import InputError, LimitError
from driftfit.core.formulas.tree import FUNCTIONS, PI, Node, node, number, variable, walk

MAX_LENGTH = 50_000
MAX_DEPTH = 40
MAX_FACTORS = 40
MAX_POWER = 100

_NAME = re.compile(r"([^\W\d]\w*)(?:'|\[-[0-9]+\])?")
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<word>{_NAME.pattern})
    | (?P<quoted>`(?:[^`]|``)+`)
    | (?P<sign>\*\*|[-+*/^(),−×·])
    | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_SIGN_SPELLINGS = {"**": "^", "−": "-", "×": "*", "·": "*"}
_FUNCTION_SPELLINGS = {"ln": "log"} | {f"arc{name[1:]}": name for name in FUNCTIONS if name[1:] in FUNCTIONS}


def quote(name: str) -> str:
    """The name as a formula must write it: in backticks unless it is an identifier other than `pi`.

    So is the velocity of one, `x'`, and an earlier row of one, `x[-2]`.
    """
    plain = (parts := _NAME.fullmatch(name)) and parts[1].isidentifier() and name != "pi"
    return name if plain else "`" + name.replace("`", "``") + "`"


def excerpt(text: str, position: int = 0) -> str:
    """The formula in quotation marks, cut to the part near `position` where it is long."""
    start = max(position - 60, 0) if len(text) > 120 else 0
    return repr(("…" if start else "") + text[start : start + 120] + ("…" if len(text) > start + 120 else ""))


def parse_tree(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise LimitError(f"The formula {excerpt(text)} has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    tree = _Parser(text).whole()
    powers: dict[Node, float] = {}
    for part in walk([tree]):
        if part.constant is not None and not math.isfinite(part.constant):
            raise InputError(
                f"The formula {excerpt(text)} has a constant part that is undefined or too large for a number, "
                "such as 1/0, log(-1) or 9^9^9. Correct that part."
            )
        powers[part] = max((powers[operand] for operand in part.operands), default=1.0)
        if part.operation == "power" and part.names:
            powers[part] *= max(abs(part.operands[1].constant or 1), 1)
        if powers[part] > MAX_POWER:
            raise LimitError(
                f"The formula {excerpt(text)} raises a name to the power {powers[part]:g}, counting powers of powers; "
                f"the limit is {MAX_POWER}."
            )
    return tree


class _Token(NamedTuple):
    kind: str
    """`number`, `word`, `quoted`, `other`, `end`, or the sign itself."""
    text: str
    position: int


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "sign":
            yield _Token(_SIGN_SPELLINGS.get(match[0], match[0]), match[0], match.start())
        elif match.lastgroup != "space":
            yield _Token(str(match.lastgroup), match[0], match.start())
    yield _Token("end", "", len(text))


class _Parser:
    """Recursive descent. A power binds tighter than a sign, and groups from the right."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = _tokens(text)
        self._next = next(self._tokens)

    def whole(self) -> Node:
        tree = self._sum(0)
        self._close("end")
        return tree

    def _sum(self, depth: int) -> Node:
        terms = [self._term(depth)]
        while self._next.kind in ("+", "-"):
            terms.append(self._term(depth))
        return node("add", *terms) if len(terms) > 1 else terms[0]

    def _term(self, depth: int) -> Node:
        negated = self._signs()
        factors = [self._factor(depth)]
        while self._next.kind in ("*", "/"):
            divides = self._take().kind == "/"
            factors.append(node("reciprocal", self._factor(depth)) if divides else self._factor(depth))
            if len(factors) > MAX_FACTORS:
                raise LimitError(self._at(self._next, f"a product is past the limit of {MAX_FACTORS} factors"))
        product = node("multiply", *factors) if len(factors) > 1 else factors[0]
        return node("negative", product) if negated else product

    def _signs(self) -> bool:
        negated = False
        while self._next.kind in ("+", "-"):
            negated ^= self._take().kind == "-"
        return negated

    def _factor(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise LimitError(self._at(self._next, f"it is nested past the limit of {MAX_DEPTH} levels"))
        negated = self._signs()
        result = self._atom(depth)
        if self._next.kind == "^":
            self._take()
            result = node("power", result, self._factor(depth + 1))
        return node("negative", result) if negated else result

    def _atom(self, depth: int) -> Node:
        token = self._next
        if token.kind not in ("number", "quoted", "word", "("):
            raise self._unexpected("a number, a name or '(' should come here")
        self._take()
        if token.kind == "number":
            return number(float(token.text))
        if token.kind == "quoted":
            return variable(token.text[1:-1].replace("``", "`"))
        if token.kind == "(":
            inner = self._sum(depth + 1)
            self._close(")")
            return inner
        if self._next.kind == "(":
            return self._call(token, depth)
        if quote(token.text) != token.text and token.text != "pi":
            raise InputError(self._at(token, "write a power with ^, and a name with special characters in backticks"))
        return PI if token.text == "pi" else variable(token.text)

    def _call(self, token: _Token, depth: int) -> Node:
        function = _FUNCTION_SPELLINGS.get(token.text, token.text)
        if function not in FUNCTIONS:
            remedy = f"Write * for a product, or use one of {', '.join(FUNCTIONS)}"
            raise InputError(self._at(token, f"{excerpt(token.text)} is not a function. {remedy}"))
        self._take()
        arguments = [self._sum(depth + 1)]
        while self._next.kind == ",":
            self._take()
            arguments.append(self._sum(depth + len(arguments)))
        self._close(")")
        several = function in ("min", "max")
        if several != (len(arguments) > 1):
            raise InputError(
                self._at(token, f"{function} takes {'two or more arguments' if several else 'one argument'}")
            )
        return reduce(partial(node, function), arguments) if several else node(function, *arguments)

    def _take(self) -> _Token:
        token, self._next = self._next, next(self._tokens, self._next)
        return token

    def _close(self, kind: str) -> None:
        if self._next.kind != kind:
            remedies = {"end": "a ')' is missing", ")": "this ')' closes nothing", ",": "write decimals with a point"}
            raise self._unexpected(
                remedies.get(self._next.kind, "write * for a product, and a name with spaces in backticks")
            )
        self._take()

    def _unexpected(self, remedy: str) -> InputError:
        token = self._next
        if token.text == "`":
            remedy = "backticks must come in pairs, with a name between them"
        elif token.kind == "other":
            remedy = "formulas have + - * / ^, brackets and functions; a name with other characters goes in backticks"
        found = "it ends too soon" if token.kind == "end" else f"{excerpt(token.text)} is unexpected"
        return InputError(self._at(token, f"{found}; {remedy}"))

    def _at(self, token: _Token, problem: str) -> str:
        return f"In the formula {excerpt(self._text, token.position)}, at character {token.position + 1}: {problem}."
