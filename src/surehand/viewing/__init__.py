"""Pictures of what the arm intends: one drawing, shown by RViz, a window or a clip."""
