"""Records, errors and input checks that every other layer shares."""
