"""Pack the add-on, with a wheel of bcdpy, as a Blender extension: `python blender_addon/build.py FOLDER`."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def build(folder: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", scratch, HERE.parent], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        version = wheel.name.split("-")[1]
        manifest = (HERE / "blender_manifest.toml").read_text().replace('"0.0.0"', f'"{version}"')

        folder.mkdir(parents=True, exist_ok=True)
        for older in folder.glob("bcd_denoiser-*.zip"):
            older.unlink()
        target = folder / f"bcd_denoiser-{version}.zip"
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("blender_manifest.toml", manifest)
            for path in [*sorted(HERE.glob("*.py")), HERE.parent / "LICENSE"]:
                if path.name != "build.py":
                    archive.write(path, path.name)
            # Not among the manifest's wheels, which Blender would install into its own Python.
            archive.write(wheel, f"worker/{wheel.name}")
    return target


if __name__ == "__main__":
    print(build(Path(sys.argv[1])))
