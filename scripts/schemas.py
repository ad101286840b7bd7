"""Writes the JSON Schemas under schemas/ from the models. Run it after changing one."""

import json
from pathlib import Path

from evalgate.report.schemas import schemas

FOLDER = Path(__file__).parents[1] / "schemas"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        text = json.dumps(schema, indent=1, ensure_ascii=False) + "\n"
        (FOLDER / f"{name}.schema.json").write_text(text, encoding="utf-8")
