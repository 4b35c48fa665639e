"""The coarse equation over a whole box, and all its roots."""
