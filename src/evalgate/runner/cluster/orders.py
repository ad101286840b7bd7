"""What the client sends to workers, and how a worker proves that it would run the same thing."""

import hashlib
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from evalgate.base.errors import UsageError
from evalgate.project.folder import CONFIG_NAMES, Project
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.plan import Plan
from evalgate.runner.preparation import judges_of
from evalgate.runner.system import System, build_system
from evalgate.spec import Case, ModelSettings, Variant, Workflow
from evalgate.trials import Run

_CODE = frozenset({".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".go"})
_NOT_THE_PROJECTS = frozenset({"node_modules", "site-packages", "__pycache__"})


@dataclass(frozen=True)
class SystemSpec:
    """A system without its code, which each worker imports from its own files."""

    workflow: Workflow
    variant: str
    prompts: Mapping[str, str]
    data: Mapping[str, Any]
    memory: str
    digests: tuple[str, str]
    swapped: frozenset[str]

    @classmethod
    def of(cls, system: System) -> "SystemSpec":
        """Describe a system so that a worker can build the same one."""
        settled: dict[str, Any] = dict.fromkeys(ModelSettings.model_fields.keys() - {"place"})
        settled |= {
            "steps": tuple(prepared.step for prepared in system.prepared_steps),
            "judge_model": system.judge,
            "output": system.output_step,
            "cases": None,
        }
        workflow = system.workflow.model_copy(update=settled)
        digests = system.record.digest, system.record.checks
        return cls(
            workflow,
            system.variant,
            system.prompts,
            system.data,
            system.memory,
            digests,
            system.swapped,
        )

    def build(self, project: Project) -> System:
        """Build the system in a worker's project. Raise `UsageError` if it comes out different."""
        variant = Variant(data=dict(self.data))
        loaded = LoadedWorkflow(project, project.root, self.workflow)
        built = build_system(loaded, self.variant, variant, self.prompts)
        system = replace(built, memory=self.memory, swapped=self.swapped)
        if (system.record.digest, system.record.checks) != self.digests:
            raise UsageError("its steps or checks differ from those here. Give it the same code.")
        return system


@dataclass(frozen=True)
class Share:
    """Some jobs of one round, for one worker."""

    run: Run
    specs: dict[int, SystemSpec]  # of the systems that are new to this worker, by number
    jobs: list[tuple[int, Case, int]]  # the system's number, the case and the repeat


@dataclass(frozen=True)
class WorkerSetup:
    """All that a worker is told at the start. It holds no key."""

    release: str
    root: str
    files: dict[str, str]  # digests, by path from the root
    answers: list[str]  # files that tools must not see, by path from the root
    specs: dict[int, SystemSpec]
    judges: set[str | None]
    concurrency: int | None
    calls_per_minute: dict[str, float]  # this worker's part, by step id
    budgeted: bool
    replies: Literal["none", "reuse", "replay"]

    @classmethod
    def of(
        cls, plan: Plan, workers: int, replies: Literal["none", "reuse", "replay"]
    ) -> "WorkerSetup":
        """Describe a plan to its workers, with each rate limit divided among them."""
        root = plan.project.root
        inside = (path for path in _deciding_files(plan) if path.is_relative_to(root))
        answers = (path.resolve() for path in plan.answer_files())
        return cls(
            version("evalgate-toolkit"),
            str(root),
            {path.relative_to(root).as_posix(): _digest(path) for path in inside},
            [os.path.relpath(path, root) for path in answers],
            dict(enumerate(map(SystemSpec.of, plan.systems))),
            judges_of(plan),
            plan.options.concurrency,
            {step: rate / workers for step, rate in plan.calls_per_minute.items()},
            plan.options.max_budget_usd is not None,
            replies,
        )

    def own_project(self) -> Project:
        """Return the worker's copy of the project, unless it differs from the client's."""
        if (own := version("evalgate-toolkit")) != self.release:
            raise UsageError(f"it has evalgate {own}. Install {self.release} there.")
        root = Path(os.environ.get("EVALGATE_ROOT") or self.root)
        if not root.is_dir():
            raise UsageError(f"it has no {root}. Start it with EVALGATE_ROOT set to its copy.")
        if other := sorted(n for n, digest in self.files.items() if _digest(root / n) != digest):
            names = ", ".join(other[:5]) + (", ..." if other[5:] else "")
            raise UsageError(f"its files differ from those here: {names}. Update {root} there.")
        return Project(root)


def _digest(path: Path) -> str:
    """An absent file has a digest too: configuration that only one side has is a difference."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _deciding_files(plan: Plan) -> Iterator[Path]:
    loaded, root = plan.loaded, plan.project.root
    yield from (loaded.path, *(root / name for name in CONFIG_NAMES))
    yield from plan.project.role_files().values()
    for variant in (None, *(plan.workflow.variants.get(s.variant) for s in plan.systems)):
        yield from loaded.prompt_paths(variant).values()
    if isinstance(cases := plan.workflow.cases, str):
        yield from (folder / cases for folder in (loaded.path.parent, root))
    words = [
        word
        for system in plan.systems
        for prepared in system.prepared_steps
        for word in prepared.argv
    ]
    for server in plan.project.config.mcp_servers.values():
        with suppress(ValueError):  # the worker says what is wrong with it
            command = server.command or ()
            words += shlex.split(command) if isinstance(command, str) else command
    yield from (root / word for word in words if os.path.isfile(root / word))  # noqa: PTH113
    for folder, below, names in os.walk(root):
        below[:] = [name for name in below if _holds_own_code(Path(folder, name))]
        yield from (Path(folder, name) for name in names if Path(name).suffix in _CODE)


def _holds_own_code(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NOT_THE_PROJECTS:
        return False
    return not os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110 (it may be unreadable)
