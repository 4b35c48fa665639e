"""One module a kind of result. Each registers itself, and is found by its presence here."""
