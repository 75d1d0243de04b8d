"""What `docs/generate.py` writes: a module for each page, and the links to source lines."""
