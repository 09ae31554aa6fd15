"""Surehand: a Franka controller that moves no further than its learned model has earned."""
