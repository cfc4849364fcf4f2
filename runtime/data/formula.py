"""Split ``response ~ terms | stratum`` into its parts. formulaic expands the terms."""

import ast
import re
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Term

from ..errors import DataError
from .limits import require_few_terms

_EXAMPLE = "'y ~ x1 + x2 | id'"
_HELPERS = ("np", "contr", "Treatment", "Poly", "Sum", "Helmert", "Diff", "int", "float", "str", "bool")
_LAG = re.compile(r"(?<![\w.`])lag\s*\(\s*(?:`([^`]+)`|([^\W\d][\w.]*))\s*(?:,\s*([1-9]\d{0,3})\s*)?\)")


@dataclass(frozen=True)
class Formula:
    response: Term
    terms: tuple[Term, ...]  # without the intercept
    offsets: tuple[Term, ...]
    strata: tuple[str, ...]  # several columns make one id; none makes an ordinary model
    crossed: tuple[str, ...] = ()  # further factors after the bar; ``terms`` ends with their dummies
    lags: dict[str, tuple[str, int]] = field(default_factory=dict)  # for each lagged column: its source, and how far
    slopes: tuple[str, ...] = ()  # columns that each stratum has its own slope on
    intercept: bool = True  # as written; stratum effects absorb it
    text: str = field(default="", compare=False)  # as written
    further: dict[str, "Formula"] = field(default_factory=dict)  # for a model's other predictors; ``lags`` has theirs

    @property
    def parts(self) -> tuple["Formula", ...]:
        """One for each predictor."""
        return (self, *self.further.values())

    @property
    def every_term(self) -> list[Term]:
        """Of every predictor, with the offsets."""
        return [term for part in self.parts for term in (*part.terms, *part.offsets)]

    @property
    def variables(self) -> list[str]:
        """The columns that the response, the terms, the offsets and the slopes use."""
        terms = (self.response, *self.every_term)
        return [*(name for term in terms for name in variables(term)), *self.slopes]

    @property
    def sources(self) -> list[str]:
        """The same, with each lagged column replaced by the one it is made from."""
        return [self.lags[name][0] if name in self.lags else name for name in self.variables]

    def with_offset(self, column: str | None) -> "Formula":
        """With the column that ``offset=`` names, if it names one."""
        return self if column is None else replace(self, offsets=(*self.offsets, column_term(column)))


def column_term(name: str) -> Term:
    return Term([Factor(name, eval_method="lookup")])


def plain_column(term: Term) -> str | None:
    """The column's name, if the term is nothing more."""
    (first, *others) = term.factors
    return first.expr if not others and first.eval_method == Factor.EvalMethod.LOOKUP else None


def display_name(column: str) -> str:
    return re.sub(r"`(lag\([^`]*\))`", r"\1", column)


def variables(term: Term) -> list[str]:
    return [name for factor in term.factors for name in _variables(factor.expr, factor.eval_method)]


@cache
def _variables(code: str, kind: Factor.EvalMethod) -> tuple[str, ...]:
    """The columns in one factor: every name that is not called, is not a module and is not one of formulaic's."""
    if kind != Factor.EvalMethod.PYTHON:
        return (code,) if kind == Factor.EvalMethod.LOOKUP else ()
    quoted = re.findall(r"`([^`]+)`", code)
    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`]+`", "(0)", code), mode="eval")))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return (*quoted, *(name for name in names if name not in _HELPERS))


def parse(text: str) -> Formula:
    if not isinstance(text, str):
        raise DataError(f"The formula must be a string such as {_EXAMPLE}, not {type(text).__name__}.")
    return _parse(text)


@lru_cache(64)  # reading one takes a third of a small fit
def _parse(text: str) -> Formula:
    try:
        left, right, strata = _split(text)
        _require_no_bare_power(right)
        (strata, slopes), (right, lags) = _slopes(strata), _name_lags(right)
        ids, *crossed = [()] if strata is None else _factors(strata)
        responses, written = _terms(left), _parsed(right)
        intercept, terms = any(not term.degree for term in written), [term for term in written if term.degree]
        terms += [_terms(f"C({name})" if name.isidentifier() else f"C(`{name}`)")[0] for (name,) in crossed]
    except (FormulaicError, RecursionError, SyntaxError) as error:
        cause = re.sub(r"\x1b\[[\d;]*m", "", str(error)).split("\n")[0]
        raise DataError(f"Cannot read the formula {text!r:.300}: {cause}") from error
    if len(responses) != 1:
        raise DataError(f"The formula {text!r} needs exactly one response before '~'.")
    if responses[0] in terms:
        raise DataError(f"The response {str(responses[0])!r} is also a covariate.")
    offsets = tuple(term for term in terms if any(factor.expr.startswith("offset(") for factor in term.factors))
    if nested := [term for term in offsets if len(term.factors) > 1]:
        raise DataError(f"An offset cannot be part of an interaction, as it is in {str(nested[0])!r}.")
    covariates = tuple(dict.fromkeys(term for term in terms if term not in offsets))
    factors = tuple(name for (name,) in crossed)
    return Formula(responses[0], covariates, offsets, ids, factors, lags, slopes, intercept, text)


def parse_further(name: str, text: str, main: Formula) -> Formula:
    """A further predictor's formula, which has nothing before its '~' and takes its strata from the main one."""
    right = text.strip().removeprefix("~") if isinstance(text, str) else "~"
    try:
        if any(sign in token for token, _ in _operators(right) for sign in "~|"):
            raise DataError(f"The formula for {name!r} is text such as '~ z1 + z2', with no response and no '|'.")
        found = parse(f"`({name})` ~ {right}")
    except FormulaicError as error:
        raise DataError(f"Cannot read the formula {text!r:.300} for {name!r}.") from error
    if main.response in found.terms:
        raise DataError(f"The response {str(main.response)!r} is also a covariate of {name!r}.")
    return replace(found, response=main.response, text=f"~ {right.strip()}")


def _split(text: str) -> tuple[str, str, str | None]:
    marks = [(sign, at) for token, at in _operators(text) for sign in "~|" if sign in token]
    if [sign for sign, _ in marks] not in (["~", "|"], ["~"]):
        raise DataError(
            f"The formula {text!r} must have one '~' and then at most one '|', before the column that identifies "
            f"the strata, as in {_EXAMPLE}."
        )
    tilde, bar, *_ = (*(text.index(sign, at) for sign, at in marks), len(text))
    return text[:tilde], text[tilde + 1 : bar], text[bar + 1 :] if len(marks) > 1 else None


def _slopes(text: str | None) -> tuple[str | None, tuple[str, ...]]:
    """Take the brackets off the first factor, as in id[t], and return the columns in them."""
    if text is None or not (found := re.fullmatch(r"((?:`[^`]*`|[^`+\[])+)\[((?:`[^`]*`|[^`\]])*)\](.*)", text, re.S)):
        return text, ()
    name = r"\s*(?:`([^`]+)`|([^\W\d][\w.]*))\s*"
    if not re.fullmatch(f"{name}(?:[,+]{name})*", found[2]):
        raise DataError(f"In {text.strip()!r}, put one or two columns in the brackets, as in id[t] or id[t, t2].")
    return found[1] + found[3], tuple(dict.fromkeys(a or b for a, b in re.findall(name, found[2])))


def _operators(text: str) -> list[tuple[str, int]]:
    return [(token.token, token.source_start) for token in tokenize(text) if token.kind.value == "operator"]


def _terms(text: str) -> list[Term]:
    return [term for term in _parsed(text) if term.degree]


def _parsed(text: str) -> list[Term]:
    """The terms of one side. Inside a call, ^ is a power as in R, where Python would take the bitwise xor."""
    if not text.strip():
        return []
    for token in reversed([token for token in tokenize(text) if token.kind.value == "python"]):
        start, stop = token.source_start, token.source_end + 1
        code = re.sub(r"""("[^"]*"|'[^']*'|`[^`]*`)|\^""", lambda found: found[1] or "**", text[start:stop])
        text = text[:start] + code + text[stop:]
    require_few_terms(text)
    parsed = formulaic.Formula(text)
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise SyntaxError("it has a misplaced '~' or '|'")
    return list(parsed)


def _require_no_bare_power(text: str) -> None:
    tokens = list(tokenize(text))
    for base, sign, power in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if sign.token in ("^", "**") and base.kind.value in ("name", "python"):
            written = f"{base.token}{sign.token}{power.token}"
            raise DataError(f"In a formula {written} means just {base.token}. For a power, write I({written}).")


def _name_lags(text: str) -> tuple[str, dict[str, tuple[str, int]]]:
    """Replace each call of lag with the name of a column that will hold it."""
    lags = {}

    def name(call: re.Match[str]) -> str:
        source, steps = call[1] or call[2], int(call[3] or 1)
        lags[label := f"lag({source})" if steps == 1 else f"lag({source}, {steps})"] = source, steps
        return f"`{label}`"

    if re.search(r"(?<![\w.`])lag\s*\(", _LAG.sub("", text)):
        raise DataError(
            "lag takes a column and, if more than one, a number of periods: lag(x) or lag(x, 2). "
            "Apply any function to the result, as in log(lag(x))."
        )
    return _LAG.sub(name, text), lags


def _factors(text: str) -> list[tuple[str, ...]]:
    """The columns of each factor after the bar."""
    tokens = list(tokenize(text))
    names, joints = tokens[::2], ["+", *(token.token for token in tokens[1::2])]
    is_well_formed = len(tokens) % 2 and all(token.kind.value == "name" for token in names)
    if not (is_well_formed and set(joints) <= {"+", "^", ":"}):
        raise DataError(
            f"After '|' give the column that identifies the strata, or several as a^b, not {text.strip()!r}."
        )
    factors: list[tuple[str, ...]] = []
    for joint, name in zip(joints, names, strict=True):
        factors.append((name.token,) if joint == "+" else (*factors.pop(), name.token))
    if any(len(factor) > 1 for factor in factors[1:]):
        raise DataError(
            f"In {text.strip()!r}, only the first factor may combine columns. Make one column for each other."
        )
    return factors
