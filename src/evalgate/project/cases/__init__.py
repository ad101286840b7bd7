"""Readers of cases, in the forms in which people keep them."""

from evalgate.project.cases.sources import load_cases
from evalgate.project.cases.table import Table, column_name, read_table

__all__ = ["Table", "column_name", "load_cases", "read_table"]
