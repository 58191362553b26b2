"""The docs hold: their examples run, their links resolve, and their lists are complete."""

import re
import shlex
import shutil
import subprocess
import tomllib

import pytest
from typer.main import get_command

import gatelearn as gl
from gatelearn.cli.main import app
from gatelearn.eda.tools import c_compiler
from gatelearn.frontends import registry
from gatelearn.model_search.families import FAMILIES
from tests.samples import ROOT, gatelearn

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """Python blocks, C blocks that start with their file's name, and the shell lines that can run here."""
    for language, text in BLOCK.findall(read(page)):
        if language == "python" or (language == "c" and text.startswith("/* main.c */")):
            yield language, text
        elif language == "sh":
            lines = (line for line in text.splitlines() if line.startswith(("gatelearn ", "cc ", "./main")))
            yield from ((language, line) for line in lines)


def run_line(line):
    program, *arguments = shlex.split(line, comments=True)
    if arguments[:2] == ["build", "examples/fan.csv"]:
        arguments += ["--family", "tree"]  # in half the time; .ci/run runs the README's line as it stands
    if program == "gatelearn":
        done = gatelearn(*arguments)
    else:
        start = c_compiler() if program == "cc" else [program]
        done = subprocess.run([*start, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def own_registries(monkeypatch):
    """Keep what an example registers from the tests that run after it."""
    monkeypatch.setattr(registry, "_registered", [])
    before = set(FAMILIES)
    yield
    for name in set(FAMILIES) - before:
        del FAMILIES[name]


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, clone, own_registries):
    names = {}
    for language, text in examples(page):
        if language == "python":
            exec(text, names)
        elif language == "c":
            (clone / "main.c").write_text(text)
        else:
            run_line(text)


def shape(line):
    """Without its numbers and the words for a model, which change with the search and the processor."""
    return " ".join(re.sub(r"\d[\d,.]*", "0", re.sub(r"(?<=%)  .*", "", line)).split())


def test_the_readme_shows_what_its_command_prints(clone):
    printed = map(shape, run_line(re.search(r"bin/(gatelearn build .*)", read(README))[1]).splitlines())
    shown = next(text for language, text in BLOCK.findall(read(README)) if language == "text")
    for line in shown.splitlines():
        assert shape(line) in printed  # which uses up the lines before it, so the order counts too


def prose(page):
    return BLOCK.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page))


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_a_broken_link_would_be_found():
    tried = "docs/bundle.md#ports", "docs/bundle.md#port", "docs/d.md", "#ports"
    found = [resolves(README, link) for link in tried]
    assert found == [True, False, False, False]


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(README))


def test_every_public_name_is_listed():
    listed = re.findall(r"\[`gl\.([\w.]+)`\]\(", read(DOCS / "python.md"))
    assert sorted(listed) == sorted([*gl.__all__, *(f"rng.{name}" for name in gl.rng.__all__)])


def test_every_option_is_described():
    described = set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", "".join(map(read, PAGES))))
    options = [param.opts for command in get_command(app).commands.values() for param in command.params]
    assert [names for names in options if names[0].startswith("-") and not described & {*names}] == []


def test_every_benchmark_is_listed():
    scripts = {path.name for path in (ROOT / "benchmarks").glob("*.py") if "__main__" in read(path)}
    listed = set(re.findall(r"`(\w+\.py)\b", read(DOCS / "benchmarks.md")))
    assert listed == {name for name in scripts if not name.endswith("_worker.py")}


def test_the_modules_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", prose(DOCS / "architecture.md"))
    homes = ROOT, ROOT / "src" / "gatelearn"
    assert "verification/equivalence.py" in named
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []


def test_the_architecture_lists_the_packages_in_the_order_of_their_imports():
    contracts = tomllib.loads(read(ROOT / "pyproject.toml"))["tool"]["importlinter"]["contracts"]
    layers = re.findall(r"\w+", " ".join(contracts[0]["layers"]))
    table = re.search(r"^\| packages .*?\n\n", read(DOCS / "architecture.md"), re.MULTILINE | re.DOTALL)[0]
    listed = [
        name for row in table.strip().splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[1])
    ]
    assert listed == [name for name in layers if name not in ("limits", "errors", "version")]
