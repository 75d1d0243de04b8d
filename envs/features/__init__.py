"""Functions of the state that policies and discriminators see."""
