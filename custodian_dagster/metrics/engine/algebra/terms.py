"""Expressions as immutable, shared trees that are identified by a digest of their content.

Values
    const, now, today
    col       a column of a plan's source, not yet traced            data: (atom, name)
    field     a column of a base table                               data: Field
    param     a value supplied from outside a nested query           data: (atom, kind, not NULL)
    poly      a polynomial over its arguments, NULL if any is        data: ((argument indexes, coefficient), ...)
    inv       one over its argument, NULL for zero
    if        formula, then, otherwise
    trunc     a moment cut to a unit                                 data: unit
    call      a function of `functions.FUNCTIONS`                    data: name
    opaque    a function whose meaning is not known                  data: Opaque
    lookup    a column of the row that has the given key, else NULL  data: (UniqueKey, Field)
    sub       an aggregate over other rows, given its parameters     data: Body
    subquery, window, over: not yet traced; they become `sub`
Formulas, which are true or false and never NULL
    and, or, in (subject; data: ValueSet)
Subjects that stand only under `in`
    same      null-safe equality of two values
    linear    a polynomial, where a neighbouring test rules out NULL
    found     whether a row has the given key                        data: UniqueKey
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from hashlib import blake2b
from operator import attrgetter
from typing import Any, NamedTuple, ParamSpec, TypeVar

from custodian_dagster.metrics.engine.inputs import TooComplex

MAX_SIZE = 30_000
WHOLE_KINDS = ("int", "date", "bool")
TIME_KINDS = ("date", "timestamp")
LEAVES = ("col", "field", "param")
FORMULAS = ("and", "or", "in")
UNTRACED = ("subquery", "window", "over")
_NO_ATOMS: frozenset[str] = frozenset()
_INITIAL = re.compile(r"(?<![a-z0-9])([a-z])_(?=[a-z](?![a-z]))")
_FUNCTION = re.compile(r"^\w+")
_ID = attrgetter("id")
_MOST_REMEMBERED = 20_000

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


_allowance: ContextVar[list[int] | None] = ContextVar("allowance", default=None)


@contextmanager
def at_most(terms: int) -> Iterator[None]:
    """Bounds the work of a block. Every algorithm here builds terms as it goes, so none can run away unnoticed."""
    outer = _allowance.get()
    own = [min(terms, outer[0]), outer[1]] if outer else [terms, terms]
    granted, token = own[0], _allowance.set(own)
    try:
        yield
    finally:
        _allowance.reset(token)
        if outer:
            outer[0] -= granted - own[0]


def remembered(
    key_of: Callable[..., Hashable],
) -> Callable[[Callable[_Given, _Result]], Callable[_Given, _Result]]:
    """Keeps a pure function's results. One used again is charged again, so no limit depends on what was kept."""

    def decorate(function: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
        kept: dict[Hashable, tuple[_Result, int]] = {}

        @wraps(function)
        def recall(*args: _Given.args, **options: _Given.kwargs) -> _Result:
            if not (allowance := _allowance.get()):
                return function(*args, **options)
            key, left = key_of(*args, **options), allowance[0]
            if (known := kept.get(key)) and known[1] <= left:
                allowance[0] -= known[1]
                return known[0]
            result = function(*args, **options)
            if allowance[0] >= 0:
                if len(kept) >= _MOST_REMEMBERED:
                    kept.clear()
                kept[key] = result, left - allowance[0]
            return result

        return recall

    return decorate


def digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


class Field(NamedTuple):
    atom: str
    table: str
    name: str
    kind: str
    not_null: bool


class Opaque(NamedTuple):
    name: str
    cause: str
    """'builtin' is a function of the dialect; the others are causes of UNKNOWN."""

    @property
    def spelt(self) -> str:
        """As SQL spells it. In `name`, which stored fingerprints rest on, JSON_EXTRACT is `j_s_o_n_extract`."""
        if self.cause != "builtin":
            return self.name
        return _FUNCTION.sub(lambda found: _INITIAL.sub(r"\1", found[0]), self.name)


class Term:
    """Build these with `builders`, `connectives` and `polynomials`, which keep them in normal form."""

    __slots__ = ("args", "atoms", "data", "id", "kind", "not_null", "op", "size", "untraced")

    def __init__(
        self, op: str, args: tuple["Term", ...] = (), data: Any = None, kind: str = "", not_null: bool = False
    ) -> None:
        if args and (allowance := _allowance.get()):
            allowance[0] -= 1 + len(args) // 4
            if allowance[0] < 0:
                raise TooComplex(f"needs more than {allowance[1]:,} rewritings")
        self.op, self.args, self.data, self.kind, self.not_null = op, args, data, kind, not_null
        atoms = frozenset((data[0],)) if op in LEAVES else _NO_ATOMS
        size, untraced, text = 1, op in UNTRACED, f"{op}{data!r}"
        for arg in args:
            if not arg.atoms <= atoms:
                atoms = atoms | arg.atoms if atoms else arg.atoms
            size += arg.size
            untraced = untraced or arg.untraced
            text += arg.id
        if size > MAX_SIZE:
            raise TooComplex(f"expands to an expression of more than {MAX_SIZE:,} parts")
        self.atoms: frozenset[str] = atoms
        self.size: int = size
        self.untraced: bool = untraced
        self.id: str = digest(text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        if self.op in LEAVES:
            return f"{self.data[0]}.{self.data.name if self.op == 'field' else self.data[1]}"
        parts = [*map(repr, self.args), *([] if self.data is None else [repr(self.data)])]
        return f"{self.op}({', '.join(parts)})"

    @property
    def whole(self) -> bool:
        return self.kind in WHOLE_KINDS


def walk(*roots: Term) -> Iterator[Term]:
    """Each distinct part once, without entering nested queries."""
    seen: set[str] = set()
    stack = list(reversed(roots))
    while stack:
        term = stack.pop()
        if term.id not in seen:
            seen.add(term.id)
            yield term
            stack += reversed(term.args)


def ids(*terms: Term) -> tuple[str, ...]:
    return tuple(map(_ID, terms))


def by_id(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted({term.id: term for term in terms}.values(), key=_ID))


@lru_cache(maxsize=16_384)
def col(atom: str, name: str) -> Term:
    return Term("col", data=(atom, name))


def param(atom: str, kind: str = "", not_null: bool = False) -> Term:
    return Term("param", data=(atom, kind, not_null), kind=kind, not_null=not_null)


@lru_cache(maxsize=16_384)
def field(data: Field) -> Term:
    return Term("field", data=data, kind=data.kind, not_null=data.not_null)


TRUE = Term("and")
FALSE = Term("or")
NULL = Term("const")
NOW = Term("now", kind="timestamp", not_null=True)
TODAY = Term("today", kind="date", not_null=True)
