"""Identifiers for generated code: the user's own where they are safe, and never two alike."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

import sympy as sp


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*taken, *keyword.kwlist}

    def fork(self) -> "Names":
        """The names of one more function, which sees these and adds its own."""
        return Names(self.taken)

    def new(self, wish: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", lambda letter: _spell(letter[0]), wish)
        name, number = stem, 1
        while name in self.taken:
            number += 1
            name = f"{stem}_{number}"
        self.taken.add(name)
        return name

    def symbol(self, wish: str, **assumptions: bool) -> sp.Symbol:
        return sp.Symbol(self.new(wish), **(assumptions or {"real": True}))


def _spell(letter: str) -> str:
    """An ASCII stand-in: the last word of the letter's Unicode name, so that a Greek letter reads as itself."""
    return re.sub(r"\W", "", unicodedata.name(letter, "u").split()[-1].lower())
