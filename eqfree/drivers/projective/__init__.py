"""Projective integration: long coarse steps on the velocities that short bursts show."""
