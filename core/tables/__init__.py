"""Files → typed table → trajectories or events."""

from driftfit.core.result.data import Column, DataSummary, Description, Reading
from driftfit.core.tables.events import Events, event_times
from driftfit.core.tables.files import as_table, convert_file, export_table, open_table, read_file, write_table
from driftfit.core.tables.limits import TableLimits
from driftfit.core.tables.paths import Rows, Trajectories, trajectories
from driftfit.core.tables.table import Table

__all__ = [
    "Column",
    "DataSummary",
    "Description",
    "Events",
    "Reading",
    "Rows",
    "Table",
    "TableLimits",
    "Trajectories",
    "as_table",
    "convert_file",
    "event_times",
    "export_table",
    "open_table",
    "read_file",
    "trajectories",
    "write_table",
]
