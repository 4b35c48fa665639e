"""One module a command. Each has register(commands), and is found by its presence here."""
