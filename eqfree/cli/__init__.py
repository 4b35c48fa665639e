"""The eqfree command."""
