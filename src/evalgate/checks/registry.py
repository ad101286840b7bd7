"""Every type of check, by the name that users write."""

from evalgate.checks import conduct, documents, judges, numbers, similarity, structure, text
from evalgate.checks.base import AsyncCheck, SyncCheck
from evalgate.checks.choice import Choice
from evalgate.checks.json_schema import JsonSchema
from evalgate.checks.patterns import Regex
from evalgate.checks.python import Python
from evalgate.checks.trajectory import ForbiddenTools, ToolCalls

CHECK_TYPES: dict[str, type[SyncCheck | AsyncCheck]] = {
    "equals": text.Equals,
    "contains": text.Contains,
    "contains_any": text.ContainsAny,
    "contains_all": text.ContainsAll,
    "starts_with": text.StartsWith,
    "ends_with": text.EndsWith,
    "enum": text.Enum,
    "choice": Choice,
    "regex": Regex,
    "number": numbers.Number,
    "range": numbers.Range,
    "length": numbers.Length,
    "edit_distance": similarity.EditDistance,
    "rouge": similarity.Rouge,
    "json_match": structure.JsonMatch,
    "json_schema": JsonSchema,
    "required_fields": structure.RequiredFields,
    "schema": structure.FieldTypes,
    "not_empty": structure.NotEmpty,
    "format": documents.Format,
    "citations": documents.Citations,
    "custom": documents.DocumentRule,
    "latency": conduct.Latency,
    "cost": conduct.Cost,
    "max_turns": conduct.MaxTurns,
    "files": conduct.Files,
    "tool_calls": ToolCalls,
    "forbidden_tools": ForbiddenTools,
    "python": Python,
    "judge": judges.Rubric,
    "groundedness": judges.Groundedness,
    "relevance": judges.Relevance,
    "reference": judges.Reference,
}
