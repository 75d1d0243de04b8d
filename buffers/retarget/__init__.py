"""From a captured skeleton's motion to a body's."""
