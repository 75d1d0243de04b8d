"""Motion capture: its files, retargeting onto a body, and sampling the result."""
