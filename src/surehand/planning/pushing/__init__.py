"""Pushing a tracked object along the surface that it stands on, by a learned model of how it moves."""
