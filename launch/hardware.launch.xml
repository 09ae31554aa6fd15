<?xml version="1.0"?>
<!-- The graph on a real arm. -->
<launch>
  <arg name="robot" description="The arm's model: panda or fr3."/>
  <arg name="robot_ip" description="The arm's address."/>

  <let name="backend" value="franky"/>
  <set_parameters_from_file filename="$(dirname)/../config/hardware.yaml"/>
  <include file="$(dirname)/stack.launch.xml"/>
</launch>
