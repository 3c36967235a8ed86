"""The docs are current: generated pages, links, and every `sh` and `python` block."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from auditor.kinds.registry import RULES
from auditor.report.rule_pages import rules_page
from tests.support import COMMAND, EXAMPLES, REPOSITORY, run_cli

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_the_rule_page_is_current():
    assert (REPOSITORY / "docs" / "rules.md").read_text() == rules_page(), "run `make docs`"


def test_each_rule_says_what_it_proves_and_misses_and_the_remedy():
    parts = "**Proves:**", "**Can miss:**", "**Remedy:**"
    assert [name for name, rule in RULES.items() if not all(part in rule.text for part in parts)] == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == [], page.name
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(sh|python)\n", page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(REPOSITORY)},
        "capture_output": True,
        "text": True,
    }
    for _ in range(2):
        run_cli("scan", EXAMPLES, "--out", tmp_path / "results")
    for language, code in re.findall(r"(?s)```(sh|python)\n(.*?)```", page.read_text()):
        if language == "python":
            done = subprocess.run([sys.executable, "-c", code], **options)
            assert done.returncode == 0, done.stderr
        for line in re.findall(r"(?m)^auditor (.*)", code.replace("\\\n", "")) if language == "sh" else ():
            done = subprocess.run([*COMMAND, *shlex.split(line, comments=True)], **options)
            assert done.returncode in (0, 1, 3), done.stderr
