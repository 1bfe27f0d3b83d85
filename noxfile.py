"""Checks and benchmarks. `nox -l` lists them."""

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "types", "tests"]


@nox.session
def lint(session):
    session.install("ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session):
    session.install("-e", ".[all]", "mypy")
    session.run("mypy")


@nox.session
def tests(session):
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "2", *session.posargs)


@nox.session
def benchmarks(session):
    session.install("-e", ".", "pyflwdir")
    session.run("python", "benchmarks/compare.py", *(session.posargs or ["pyflwdir"]))
