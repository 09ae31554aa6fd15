<?xml version="1.0"?>
<!-- The hardware launch, against a simulated FR3 that speaks the arm's protocol on this computer. -->
<launch>
  <let name="address" value="127.0.0.1"/>
  <executable name="rehearsal_arm" cmd="$(exec-in-pkg rehearsal_arm surehand_ros) --address $(var address)"
              output="screen" on_exit="shutdown"/>

  <set_parameter name="hardware.realtime" value="false"/>
  <include file="$(dirname)/hardware.launch.xml">
    <arg name="robot" value="fr3"/>
    <arg name="robot_ip" value="$(var address)"/>
  </include>
</launch>
