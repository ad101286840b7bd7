"""Run `advanced improve` on the same task as improve_gepa_alone.py.

    python scripts/bench/improve_local_model.py CASES.csv PROMPT.txt URL MODEL FOLDER [FLAG...]

It lays out a project in FOLDER and runs the command there. FLAGs are passed on, such as --resume.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from evalgate.cli.main import main as evalgate


def main(cases, prompt, url, model, folder, *flags):
    root = Path(folder)
    (root / "prompts").mkdir(parents=True, exist_ok=True)
    (root / "workflows").mkdir(exist_ok=True)
    shutil.copyfile(prompt, root / "prompts/sorter.md")
    step = {
        "id": "sort",
        "role": "sorter",
        "prompt": "Message: {{ input }}\nLabel:",
        "max_tokens": 8,
        "params": {"temperature": 0},
    }
    workflow = {
        "model": f"openai:{model}",
        "steps": [step],
        "cases": {"path": str(Path(cases).resolve()), "input": "text", "expected": "label"},
        "checks": [{"type": "equals"}],
    }
    (root / "workflows/banking.yaml").write_text(json.dumps(workflow, indent=2))
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="unused")
    evalgate(["advanced", "improve", "banking", "--root", folder, *flags])


if __name__ == "__main__":
    main(*sys.argv[1:])
