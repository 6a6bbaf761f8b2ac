"""Rewrites the generated files under dashboards/."""

from pathlib import Path

from .files import render

for name, text in render().items():
    (Path(__file__).parent.parent / name).write_text(text, encoding="utf-8")
    print(f"wrote dashboards/{name}")
