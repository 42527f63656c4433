"""The project file against the source tree."""

import tomllib

from support.paths import CHECKOUT


def test_every_folder_of_modules_is_shipped():
    # The list is written out because setuptools cannot both find packages and map `kernels/` into one.
    listed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(CHECKOUT).parts) for path in CHECKOUT.glob("gpuscan/**/*.py")}
    assert set(listed) == folders | {"gpuscan.kernels"}
