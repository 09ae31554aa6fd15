"""Builds the ROS packages and runs the XML launch files where `ros2 launch` is not installed."""
