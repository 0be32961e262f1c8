"""Ready specs. Each TOML file here is a preset, and its first line says what it is for."""

from pathlib import Path

from engine.base.errors import BadInput, suggest


def preset_paths() -> dict[str, Path]:
    paths = Path(__file__).parent.glob("*.toml")
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem)}


def preset_path(name: str) -> Path:
    paths = preset_paths()
    if name not in paths:
        raise BadInput(f"'{name}' is no preset or file; {suggest(name, paths)}")
    return paths[name]


def preset_summary(name: str) -> str:
    first_line = preset_path(name).read_text(encoding="utf-8").partition("\n")[0]
    return first_line.removeprefix("#").strip()
