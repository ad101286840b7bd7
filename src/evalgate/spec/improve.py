"""The `improve` block of a workflow."""

from typing import Any

from pydantic import Field

from evalgate.spec.base import Names, Spec

CaseFiles = str | dict[str, Any] | list[Any]  # written like a workflow's `cases`


class ImproveSettings(Spec):
    """How `advanced improve` searches, and what it takes to accept a candidate."""

    # In place of the workflow's cases, for files that have no `split` column
    train: CaseFiles | None = None
    validation: CaseFiles | None = None
    held_out: CaseFiles | None = None
    candidate_answers: CaseFiles | None = None  # recorded, for a workflow with no steps

    # The search
    prompts: Names = ()  # the roles to tune; by default all
    proposer: str | None = None  # the model that rewrites prompts; by default the workflow's
    max_calls: int = Field(600, ge=1)
    max_examples: int = Field(18, ge=0)  # worked examples in one prompt
    max_proposals: int = Field(12, ge=0)  # rewrites asked of the proposer
    patience: int = Field(4, ge=1)  # rewrites in a row that may fail before the search ends
    target: float = Field(1.0, gt=0, le=1)  # the validation pass rate that ends the search
    seed: int = 0

    # The gate
    min_improvement: float = Field(0.0, ge=0, le=1)  # of the held-out pass rate; 0.01 is a point
    allow_new_fails: bool = True  # false: no held-out case may reliably break
    protected_case_ids: Names = ()  # beside the cases tagged `protected`
    max_cost_usd: float | None = Field(None, ge=0)  # of the whole run
    max_duration_seconds: float | None = Field(None, gt=0)

    output_dir: str = "outputs"  # from the project's root
