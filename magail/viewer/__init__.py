"""Videos and the interactive viewer."""
