"""What has been offered stays offered, and the manual matches the code."""

import os
import re
import shlex

import click
import pytest
import surface
from firstfault.cli.main import cli
from support import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_nothing_that_was_offered_has_gone_and_all_that_is_offered_is_recorded():
    promised, offered = set(surface.SNAPSHOT.read_text().splitlines()), surface.surface()
    assert not promised - offered, "this breaks users"
    assert not offered - promised, "run make reference"


def test_the_reference_is_current():
    assert surface.REFERENCE.read_text() == surface.reference(), "run make reference"


def shown_commands(page):
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            for part in re.findall(r"(?:^|\$ |&& |\| |\$\()(firstfault .*?)(?=$|\s#|\s&&|\s\||\s>|\))", line):
                yield shlex.split(part)[1:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_only_real_commands_and_links_only_to_what_exists(page):
    for words in shown_commands(page):
        command = cli
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        command.make_parser(click.Context(command)).parse_args(words)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([\w-]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                target,
                anchor,
            )


def test_the_readmes_verdict_is_what_its_command_prints():
    command, *shown = re.search(r"```console\n\$ (.*?)```", PAGES[0].read_text(), re.DOTALL)[1].splitlines()
    printed = run(*shlex.split(command)[1:], cwd=ROOT).stdout
    assert [line for line in shown if " ".join(line.removesuffix("...").split()) not in " ".join(printed.split())] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("an", "plain,analyze"),
        ("fleet re", "plain,report"),
        ("alert --dr", "plain,--dry-run"),
        ("analyze sl", "file,sl"),
    ],
)
def test_a_shell_can_complete_commands_flags_and_files(typed, offered):
    asking = {
        "_FIRSTFAULT_COMPLETE": "bash_complete",
        "COMP_WORDS": f"firstfault {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert run(env=os.environ | asking).stdout.split() == [offered]
