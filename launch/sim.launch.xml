<?xml version="1.0"?>
<!-- The graph on a simulated arm. -->
<launch>
  <let name="backend" value="pybullet"/>
  <include file="$(dirname)/stack.launch.xml"/>
</launch>
