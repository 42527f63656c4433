"""`gpuscan doctor`."""

from gpuscan.cli.command import Command

COMMAND = Command("doctor", "say which backends work here, and why the others do not")
