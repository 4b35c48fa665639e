"""Results and series, to and from files."""
