"""Installed copies, the layout of the package, and the container files."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from support import EXAMPLE, ROOT, gist, json_lines

# Each may import only from those before it.
LAYERS = ["model", "rules", "correlators", "connectors", "streams", "simulator", "service", "verify", "cli"]


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree as it is now."""
    folder = tmp_path_factory.mktemp("source") / "firstfault"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__"))
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "test"],
    ):
        call("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_works_away_from_the_checkout(checkout, tmp_path, route):
    target = f"git+{checkout.as_uri()}"
    if route == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, checkout)  # by way of the sdist
        [target] = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(tmp_path / "venv/bin/pip", "install", "--no-compile", "--constraint", ROOT / "requirements.lock", target)
    command = tmp_path / "venv/bin/firstfault"
    assert [each["outcome"] for each in json_lines(call(command, "demo", "--json", cwd=tmp_path))] == [
        "running",
        "failed",
        "failed",
    ]
    assert gist(json_lines(call(command, "analyze", EXAMPLE, "--json", cwd=tmp_path))[0])[2] == ["gpu-13"]


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert sorted(path.parent.name for path in ROOT.glob("*/__init__.py")) == sorted(LAYERS)
    found = [path.parent.relative_to(ROOT).parts for layer in LAYERS for path in (ROOT / layer).rglob("__init__.py")]
    assert sorted(listed) == sorted(".".join(("firstfault", *parts)) for parts in [(), *found])


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_only_downwards(layer):
    for path in (ROOT / layer).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        assert not re.search(r"(?m)^\s*(from|import) firstfault", path.read_text()), "use relative imports"
        assert {node.module.partition(".")[0] for node in imports if node.level == depth} <= set(
            LAYERS[: LAYERS.index(layer)]
        ), path


def test_analyze_loads_no_client_of_any_server():
    program = (
        f"import sys, firstfault, firstfault.cli.analyze; firstfault.analyze({str(EXAMPLE)!r}); print(*sys.modules)"
    )
    assert {"faust", "aiokafka", "redis"}.isdisjoint(call(sys.executable, "-P", "-c", program).split())


def test_the_compose_file_is_valid_and_every_service_has_a_health_check():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    services = yaml.safe_load(call(*compose, "config", cwd=ROOT))["services"]
    assert {name for name, service in services.items() if "healthcheck" in service} == {
        "kafka",
        "redis",
        "worker",
        "alert",
        "serve",
        "shipper",
    }
