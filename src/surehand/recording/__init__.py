"""Runs as rosbag2 MCAP files, written and read without ROS."""
