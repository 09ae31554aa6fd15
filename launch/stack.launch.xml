<?xml version="1.0"?>
<!-- The graph. Start sim.launch.xml, hardware.launch.xml or rehearsal.launch.xml, which include it. -->
<launch>
  <arg name="robot" default="" description="The arm's model: panda or fr3."/>
  <arg name="control_mode" default="" description="velocity or compliant."/>
  <arg name="rate" default="" description="Ticks a second. Models are shipped for 50 and 100."/>
  <arg name="scene" default="" description="Scene file."/>
  <arg name="model" default="" description="Model folder."/>
  <arg name="calibration" default="" description="Calibration file."/>
  <arg name="object_models" default="" description="The model of an object to push, or a folder of such models."/>
  <arg name="record" default="" description="Folder in which to make a bag of the run."/>
  <arg name="source" default="" description="Who proposes actions at start-up: planner or policy."/>
  <arg name="commission" default="" description="true: move slowly inside wide margins, with no calibration."/>
  <arg name="device" default="" description="Where the planner's search runs: cpu or cuda."/>
  <arg name="config" default="" description="A ROS parameter file, on top of the shipped ones and under the arguments."/>
  <arg name="namespace" default="/" description="The stack's ROS namespace."/>
  <arg name="nodes" default="all" description="The part of the graph that runs on this computer.">
    <choice value="all"/>
    <choice value="control"/>
    <choice value="planning"/>
  </arg>
  <arg name="discovery" default="LOCALHOST" description="How far the nodes look for others. Two computers need SUBNET.">
    <choice value="LOCALHOST"/>
    <choice value="SUBNET"/>
    <choice value="SYSTEM_DEFAULT"/>
  </arg>
  <arg name="tf" default="false" description="Publish TF through robot_state_publisher, which must be installed.">
    <choice value="true"/>
    <choice value="false"/>
  </arg>
  <arg name="markers" default="false" description="Draw for an RViz that you start yourself.">
    <choice value="true"/>
    <choice value="false"/>
  </arg>
  <arg name="rviz" default="false" description="Open RViz2, which must be installed. It brings markers and tf.">
    <choice value="true"/>
    <choice value="false"/>
  </arg>
  <arg name="gui" default="false" description="Open PyBullet's window.">
    <choice value="true"/>
    <choice value="false"/>
  </arg>
  <let name="markers" value="true" if="$(var rviz)"/>
  <let name="tf" value="true" if="$(var rviz)"/>

  <set_env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="$(var discovery)"/>
  <!-- Five thread pools would compete with the tick for the same cores. -->
  <set_env name="OMP_NUM_THREADS" value="1"/>
  <set_env name="OPENBLAS_NUM_THREADS" value="1"/>
  <set_env name="MKL_NUM_THREADS" value="1"/>

  <!-- A value is read as YAML twice, by launch and by the node. This prefix of two block scalars keeps it text. -->
  <let name="text" value="|-&#10; !!str |-&#10;  "/>
  <!-- In Jazzy, a literal '' does not equal an empty argument. -->
  <let name="empty" value=""/>

  <!-- Later values win, and an argument that is left out sets nothing. -->
  <set_parameters_from_file filename="$(var config)" unless="$(equals $(var config) $(var empty))"/>
  <set_parameter name="backend" value="$(var backend)"/>
  <set_parameter name="hardware.robot_ip" value="$(var text)$(var robot_ip)" if="$(equals $(var backend) franky)"/>
  <set_parameter name="robot" value="$(var text)$(var robot)" unless="$(equals $(var robot) $(var empty))"/>
  <set_parameter name="control_mode" value="$(var text)$(var control_mode)" unless="$(equals $(var control_mode) $(var empty))"/>
  <set_parameter name="scene" value="$(var text)$(var scene)" unless="$(equals $(var scene) $(var empty))"/>
  <set_parameter name="model" value="$(var text)$(var model)" unless="$(equals $(var model) $(var empty))"/>
  <set_parameter name="calibration" value="$(var text)$(var calibration)" unless="$(equals $(var calibration) $(var empty))"/>
  <set_parameter name="object_models" value="$(var text)$(var object_models)" unless="$(equals $(var object_models) $(var empty))"/>
  <set_parameter name="record" value="$(var text)$(var record)" unless="$(equals $(var record) $(var empty))"/>
  <set_parameter name="source" value="$(var text)$(var source)" unless="$(equals $(var source) $(var empty))"/>
  <set_parameter name="device" value="$(var text)$(var device)" unless="$(equals $(var device) $(var empty))"/>
  <set_parameter name="rate" value="$(var rate)" unless="$(equals $(var rate) $(var empty))"/>
  <set_parameter name="commission" value="$(var commission)" unless="$(equals $(var commission) $(var empty))"/>

  <!-- XML cannot test an exit status: ros2 launch ends with any of these nodes, surehand launch only on bad input. -->
  <group unless="$(equals $(var nodes) planning)">
    <node pkg="surehand_ros" exec="driver" namespace="$(var namespace)" output="screen" on_exit="shutdown"/>
    <group>
      <!-- glibc would map fresh pages for each large point cloud, and touching them holds up several ticks. -->
      <set_env name="MALLOC_MMAP_MAX_" value="0"/>
      <set_env name="MALLOC_TRIM_THRESHOLD_" value="536870912"/>
      <node pkg="surehand_ros" exec="state_estimator" namespace="$(var namespace)" output="screen" on_exit="shutdown"/>
    </group>
    <node pkg="surehand_ros" exec="safety_gate" namespace="$(var namespace)" output="screen" on_exit="shutdown"/>
  </group>
  <group unless="$(equals $(var nodes) control)">
    <node pkg="surehand_ros" exec="planner" namespace="$(var namespace)" output="screen" on_exit="shutdown"/>
    <node pkg="surehand_ros" exec="world_model" namespace="$(var namespace)" output="screen" on_exit="shutdown"/>
  </group>
  <node pkg="surehand_ros" exec="recorder" namespace="$(var namespace)" output="screen" unless="$(equals $(var record) $(var empty))"/>
  <node pkg="surehand_ros" exec="transforms" namespace="$(var namespace)" output="screen" if="$(var tf)"/>
  <node pkg="surehand_ros" exec="viewer" namespace="$(var namespace)" output="screen" if="$(var markers)"/>
  <node pkg="surehand_ros" exec="rviz" namespace="$(var namespace)" output="screen" if="$(var rviz)"/>
  <node pkg="surehand_ros" exec="window" namespace="$(var namespace)" output="screen" if="$(var gui)"/>
</launch>
