"""Readers of cases, in the forms in which people keep them."""

from evalgate.project.cases.sources import load_cases
from evalgate.project.cases.table import CaseTable, column_name, read_table

__all__ = ["CaseTable", "column_name", "load_cases", "read_table"]
