"""The p-variation estimator, and its relatives for the multiscale OU process."""
