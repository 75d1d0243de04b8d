"""A robot or character: its files, its servos and its kinematics."""
