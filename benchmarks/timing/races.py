"""stratalik beside its peers."""

import json
import pkgutil
import runpy
import subprocess
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peers import have_r, run_in_r

import stratalik.generated

from .measuring import PATIENCE, Row, least, require_agreement
from .workloads import DYNAMIC, REAL, SHAPES, SHARED, balanced, real

CATALOGUE = [module.name for module in pkgutil.iter_modules(stratalik.generated.__path__)]
IN_FIXEST = ("logit", "probit", "cloglog", "poisson", "negbin", "gamma", "inverse_gaussian", "normal")
FAMILIES = [*(name for name in IN_FIXEST if name in CATALOGUE), DYNAMIC]
_CORRECTING = {"logit": ("alpaca", "clogit"), "probit": ("alpaca",)}
_CLOGIT_ROWS, _CLOGIT_TERMS = 30, 10  # past these it takes several times as long as alpaca, or overflows


@dataclass(frozen=True)
class Targets:
    """How many times as fast the default is to be as fixest and as a peer that corrects, and profile as fixest."""

    fixest: float
    correcting: float
    profile: float | None = None


def million(wanted, memo):
    for family in FAMILIES:
        targets = Targets(1, 2) if family == DYNAMIC else Targets(3, 15, 6)
        yield from _race(family, "1,000,000 rows", partial(balanced, family, 1_000_000), targets, wanted, memo)


def small(wanted, memo):
    for family in FAMILIES:
        yield from _race(family, "4,000 rows", partial(balanced, family, 4_000), Targets(1, 3), wanted, memo)


def shapes(wanted, memo):
    for shape, make in SHAPES.items():
        for family in ("logit", "probit", "poisson", "negbin"):
            yield from _race(family, shape, partial(make, family, 100_000), Targets(1, 2), wanted, memo)
    for name, (families, *_) in REAL.items() if SHARED.is_dir() else ():
        for family in families:
            yield from _race(family, f"the {name} data", partial(real, family, name), Targets(1, 2), wanted, memo)


def in_python(wanted, _):
    """pyfixest, which is uncorrected, and a ZSE logit written directly in Numba with no checks or standard errors."""
    import pyfixest

    for family in filter(wanted, ("logit", "probit", "poisson")):
        work, row = balanced(family, 1_000_000), Row({"model": family})
        theirs = pyfixest.fepois if family == "poisson" else partial(pyfixest.feglm, family=family)
        theirs = partial(theirs, work.formula, work.frame, vcov="iid")
        with warnings.catch_warnings(action="ignore"):
            require_agreement(work.fit(method="profile"), theirs().coef(), "pyfixest", 0.25)  # it stops sooner
            row.figures["pyfixest, s"] = least(theirs, runs=1)
        for method in ("auto", "integrated"):
            fit = work.fit(method=method)
            row.figures[f"{method}, s"] = least(partial(work.fit, method=method))
        if family == "logit" and (path := SHARED / "peers/hand_tuned_logit.py").exists():
            by_hand = partial(runpy.run_path(str(path))["fit"], work.frame)
            require_agreement(fit, {"x1": by_hand()[0]}, "the hand-tuned kernel")
            row.figures["hand-tuned kernel, s"] = least(by_hand)
        yield row


def _race(family, shape, make, targets, wanted, memo):
    if not wanted(f"{family}, {shape}"):
        return
    work, row, peers = make(), Row({"model": family, "data": shape}), {}
    default, profile = work.fit(), work.fit(method="profile")
    compared = [term for term in work.terms if term.startswith("x")]
    for peer in ("fixest", *_CORRECTING.get(work.model, ())) if have_r() else ():
        if peer == "clogit" and (work.frame.id.value_counts().max() > _CLOGIT_ROWS or len(work.terms) > _CLOGIT_TERMS):
            continue
        try:
            peers[peer], found = _remembered(memo, f"{peer}, {family}, {shape}", peer, work)
        except subprocess.CalledProcessError:
            print(f"{peer} failed on {family}, {shape}")
            continue
        prefix = "uncorrected." if peer == "alpaca" else ""  # its correction is another one
        theirs = {name: found[prefix + name] for name in compared}
        require_agreement(default if peer == "clogit" else profile, theirs, peer)
    ours = row.figures["default, s"] = least(work.fit)
    row.figures |= {f"{peer}, s": seconds for peer, seconds in peers.items()}
    if fixest := peers.pop("fixest", None):
        row.at_least("vs fixest", fixest / ours, targets.fixest)
    if peers:
        row.at_least("vs correction", min(peers.values()) / ours, targets.correcting)
    if targets.profile and fixest:
        row.at_least("profile, vs fixest", fixest / least(partial(work.fit, method="profile")), targets.profile)
    yield row


def _remembered(memo: Path | None, key, peer, work):
    known = json.loads(memo.read_text()) if memo and memo.exists() else {}
    if key not in known:
        known[key] = run_in_r(peer, work.model, work.terms, work.frame, PATIENCE)
        if memo:
            memo.write_text(json.dumps(known))
    return known[key]
