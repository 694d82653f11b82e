"""Files → typed table → observations or events."""

from driftfit.core.result.data import Column, DataSummary, Description, Reading
from driftfit.core.tables.events import EventTimes, event_times
from driftfit.core.tables.files import as_table, convert_file, export_table, open_table, read_file, write_table
from driftfit.core.tables.limits import TableLimits
from driftfit.core.tables.observations import Observations, Rows, observations_of
from driftfit.core.tables.table import Table

__all__ = [
    "Column",
    "DataSummary",
    "Description",
    "EventTimes",
    "Observations",
    "Reading",
    "Rows",
    "Table",
    "TableLimits",
    "as_table",
    "convert_file",
    "event_times",
    "export_table",
    "observations_of",
    "open_table",
    "read_file",
    "write_table",
]
