"""What every layer may import: errors, options, and reading and writing files."""
