"""Split ``response ~ terms | stratum`` into its parts. formulaic expands the terms."""

import re
from dataclasses import dataclass

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Term

from ..errors import DataError

_EXAMPLE = "'y ~ x1 + x2 | id'"


@dataclass(frozen=True)
class Formula:
    response: Term
    terms: tuple[Term, ...]  # without the intercept, which the stratum effects absorb
    offsets: tuple[Term, ...]
    strata: tuple[str, ...]  # several columns make one id

    @property
    def variables(self) -> list[str]:
        """The columns that the response, the terms and the offsets use."""
        return [name for term in (self.response, *self.terms, *self.offsets) for name in variables(term)]


def column_term(name: str) -> Term:
    return Term([Factor(name, eval_method="lookup")])


def plain_column(term: Term) -> str | None:
    """The column's name, if the term is nothing more."""
    (first, *others) = term.factors
    return first.expr if not others and first.eval_method == Factor.EvalMethod.LOOKUP else None


def variables(term: Term) -> list[str]:
    if name := plain_column(term):
        return [name]
    found = formulaic.SimpleFormula([term]).required_variables
    return sorted(str(name) for name in found if name.Role.CALLABLE not in name.roles)


def parse(text: str) -> Formula:
    if not isinstance(text, str):
        raise DataError(f"The formula must be a string such as {_EXAMPLE}, not {type(text).__name__}.")
    try:
        left, right, strata = _split(text)
        _require_no_bare_power(right)
        responses, terms = _terms(left), _terms(right)
    except (FormulaicError, SyntaxError) as error:
        cause = re.sub(r"\x1b\[[\d;]*m", "", str(error)).split("\n")[0]
        raise DataError(f"Cannot read the formula {text!r}: {cause}") from error
    if len(responses) != 1:
        raise DataError(f"The formula {text!r} needs exactly one response before '~'.")
    if responses[0] in terms:
        raise DataError(f"The response {str(responses[0])!r} is also a covariate.")
    offsets = tuple(term for term in terms if any(factor.expr.startswith("offset(") for factor in term.factors))
    if nested := [term for term in offsets if len(term.factors) > 1]:
        raise DataError(f"An offset cannot be part of an interaction, as it is in {str(nested[0])!r}.")
    return Formula(responses[0], tuple(term for term in terms if term not in offsets), offsets, _strata(strata))


def _split(text: str) -> tuple[str, str, str]:
    marks = [(sign, at) for token, at in _operators(text) for sign in "~|" if sign in token]
    if [sign for sign, _ in marks] != ["~", "|"]:
        raise DataError(
            f"The formula {text!r} must have one '~' and then one '|' before the column that identifies the strata, "
            f"as in {_EXAMPLE}."
        )
    tilde, bar = (text.index(sign, at) for sign, at in marks)
    return text[:tilde], text[tilde + 1 : bar], text[bar + 1 :]


def _operators(text: str) -> list[tuple[str, int]]:
    return [(token.token, token.source_start) for token in tokenize(text) if token.kind.value == "operator"]


def _terms(text: str) -> list[Term]:
    """The terms of one side. Inside a call, ^ is a power as in R, where Python would take the bitwise xor."""
    if not text.strip():
        return []
    for token in reversed([token for token in tokenize(text) if token.kind.value == "python"]):
        start, stop = token.source_start, token.source_end + 1
        code = re.sub(r"""("[^"]*"|'[^']*'|`[^`]*`)|\^""", lambda found: found[1] or "**", text[start:stop])
        text = text[:start] + code + text[stop:]
    parsed = formulaic.Formula(text)
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise SyntaxError("it has a misplaced '~' or '|'")
    return [term for term in parsed if term.degree]


def _require_no_bare_power(text: str) -> None:
    tokens = list(tokenize(text))
    for base, sign, power in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if sign.token in ("^", "**") and base.kind.value in ("name", "python"):
            written = f"{base.token}{sign.token}{power.token}"
            raise DataError(f"In a formula {written} means just {base.token}. For a power, write I({written}).")


def _strata(text: str) -> tuple[str, ...]:
    tokens = list(tokenize(text))
    names, joints = tokens[::2], tokens[1::2]
    is_well_formed = len(tokens) % 2 and all(token.kind.value == "name" for token in names)
    if not (is_well_formed and all(token.token in ("^", ":") for token in joints)):
        raise DataError(
            f"After '|' give the column that identifies the strata, or several as a^b, not {text.strip()!r}."
        )
    return tuple(token.token for token in names)
