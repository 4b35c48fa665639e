"""The inner loops of the fits to bursts. No model is compiled with them."""
