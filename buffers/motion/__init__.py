"""Motion clips, and sampling them."""
