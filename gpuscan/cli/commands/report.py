"""`gpuscan report`."""

from gpuscan.cli.command import Command, PathFlag, Positional
from gpuscan.options.show import ReportOptions

COMMAND = Command(
    "report",
    "redraw a scan's OUT.html from its files, and save its plots",
    (PathFlag("--out", "out", "PREFIX", "write PREFIX.html, in place of OUT.html", required=False),),
    {"plots": ReportOptions},
    positionals=(Positional("scan", "OUT", "the --out of a finished scan"),),
)
