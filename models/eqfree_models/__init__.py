"""The bundled micro-models, one a file."""
