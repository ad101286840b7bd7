"""Search for a better prompt, and accept it only on cases that the search never saw.

The verbs are `command.improve_workflow` and `suggestions.suggest_edits`. A shell then offers
`edits_of(report)` to its user through `review`.
"""

from evalgate.commands.improve.edits import Decide, PromptEdit, edits_of, objection, review
from evalgate.commands.improve.options import ImproveOptions

__all__ = ["Decide", "ImproveOptions", "PromptEdit", "edits_of", "objection", "review"]
