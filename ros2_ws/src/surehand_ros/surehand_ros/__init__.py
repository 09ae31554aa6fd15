"""Surehand's ROS 2 nodes. Each converts messages and calls one class of the core library."""
