import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]


def test_every_source_folder_is_installed():
    """An editable install finds a folder that the list lacks, so only a user of the wheel would notice."""
    found = {
        ".".join([package, *module.parent.relative_to(ROOT / folder).parts])
        for package, folder in SETUPTOOLS["package-dir"].items()
        for pattern in ("*.py", "*.html")
        for module in (ROOT / folder).rglob(pattern)
    }
    assert found == set(SETUPTOOLS["packages"])


@pytest.mark.parametrize(
    ("module", "line", "contract"),
    [
        ("recall/__init__.py", "import biomem.compose", "Imports point one way"),
        ("prompt/__init__.py", "import biomem.store", "Imports point one way"),
        ("admin/__init__.py", "import sqlalchemy", "Only the store imports SQLAlchemy or Chroma"),
        ("adapters/cli/_demo.py", "import biomem.store", "Adapters reach the core through one interface"),
        ("store/__init__.py", "from langchain_core import messages", "Only the adapters import frameworks"),
    ],
)
def test_the_import_check_refuses_a_wrong_import(tmp_path, module, line, contract):
    for package, folder in SETUPTOOLS["package-dir"].items():
        shutil.copytree(ROOT / folder, tmp_path.joinpath(*package.split(".")))
    with (tmp_path / "biomem" / module).open("a", encoding="utf-8") as source:
        source.write(f"\n{line}\n")
    shutil.copy(ROOT / ".importlinter", tmp_path)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert result.returncode == 1
    assert f"{contract} BROKEN" in result.stdout
