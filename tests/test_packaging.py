"""What is built is whole: it runs with the source tree out of reach."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    done = subprocess.run(
        [str(each) for each in command], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(UV, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the tree as it stands, which need not be one itself."""
    git = [
        "git",
        "--git-dir",
        folder / ".git",
        "--work-tree",
        ROOT,
        "-c",
        "user.name=t",
        "-c",
        "user.email=t@t",
    ]
    run("git", "init", "--quiet", folder)
    run(*git, "add", "src", "pyproject.toml", "README.md", "LICENSE", cwd=ROOT)
    run(*git, "commit", "--quiet", "--message", "All")
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_has_every_file_and_runs_the_demo(tmp_path, package):
    site = tmp_path / "site"
    built = package(tmp_path / "built")
    run(UV, "pip", "install", "--quiet", "--python", sys.executable, "--no-deps", "--target", site, built)
    files = [path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert [path for path in files if not (site / path.relative_to(ROOT / "src")).exists()] == []
    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import driftmend; print(driftmend.__file__)", **away).startswith(
        str(site)
    )
    assert "verified" in run(sys.executable, site / "bin" / "driftmend", "demo", **away)
