"""The arm: limits, kinematics and collision geometry."""
