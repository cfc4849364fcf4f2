"""Installed copies, away from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT

CATALOGUE_FIT = """
import sys
import pandas as pd
from stratalik.generated import logit

assert logit.__file__.startswith(sys.argv[1]), logit.__file__
fit = logit.fit("y ~ x1 + x2 | id", pd.read_csv(sys.argv[2]), method="profile")
assert not {"sympy", "jinja2"} & set(sys.modules)
print(f"{fit.params['x1']:.6f}")
"""


def run(*command, cwd, **environment):
    result = subprocess.run([*map(str, command)], cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = ("cli", "derive", "generated", "models", "runtime")
    present = {path.parent.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob("*.py")}
    assert sorted(listed) == sorted(".".join(("stratalik", *path.parts)) for path in present)


@pytest.mark.parametrize("origin", ["wheel from the sdist", "git"])
def test_an_installed_copy(origin, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist"))
    if origin == "git":
        if not shutil.which("git"):
            pytest.skip("git is not installed")
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=t@example.org", "commit", "-m."],
        ):
            run("git", *command, cwd=source)
        requirement = f"git+{source.as_uri()}"
    else:
        run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
        (requirement,) = source.glob("dist/*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-compile", "--no-index"]
    run(*pip, "--target", site, requirement, cwd=tmp_path)
    shutil.rmtree(source)

    # Permissions do not bind root, so a file stands where each cache folder would go.
    blocked = tmp_path / "blocked"
    for path in (blocked, *(package.parent / "__pycache__" for package in site.rglob("__init__.py"))):
        path.touch()
    environment = {"PYTHONPATH": str(site), "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": ""}
    data = ROOT / "tests/reference/logit.csv"
    assert run(sys.executable, "-c", CATALOGUE_FIT, site, data, cwd=tmp_path, **environment) == "1.068275\n"

    shutil.copy(ROOT / "tests/models/weibull_hazard.py", tmp_path)
    run(sys.executable, site / "bin/stratalik", "generate", "weibull_hazard.py", cwd=tmp_path, **environment)
    script = (
        "import sys, pandas; from fitters import weibull_hazard as model;"
        "fit = model.fit('y ~ x1 + x2 | id', pandas.read_csv(sys.argv[1]), method='profile');"
        "print(f'{-fit.params.x1 / fit.params.iloc[2]:.6f}')"
    )
    assert (
        run(sys.executable, "-c", script, ROOT / "tests/reference/weibull.csv", cwd=tmp_path, **environment)
        == "0.391755\n"
    )
