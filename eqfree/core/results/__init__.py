"""What drivers and fits return: plain records, one kind a file."""
