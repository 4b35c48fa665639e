"""What every driver needs: its arguments, clock, domain, cancelling and reports."""
