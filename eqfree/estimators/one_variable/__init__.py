"""The subsampled estimators of one slow variable, and what they share with others."""
