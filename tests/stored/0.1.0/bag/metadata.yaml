rosbag2_bagfile_information:
  starting_time:
    nanoseconds_since_epoch: 1798899805064703394
  duration:
    nanoseconds: 280000000
  message_count: 48
  version: 5
  storage_identifier: mcap
  relative_file_paths:
  - run_0.mcap
  files:
  - path: run_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1798899805064703394
    duration:
      nanoseconds: 280000000
    message_count: 48
  topics_with_message_count:
  - topic_metadata:
      name: /recorder/info
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 1
  - topic_metadata:
      name: /world_model/active
      type: surehand_msgs/msg/ActiveModel
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 1
  - topic_metadata:
      name: /scene/current
      type: surehand_msgs/msg/Scene
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 1
  - topic_metadata:
      name: /state_estimator/state
      type: surehand_msgs/msg/ArmState
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 15
  - topic_metadata:
      name: /safety_gate/verdict
      type: surehand_msgs/msg/Verdict
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 15
  - topic_metadata:
      name: /joint_states
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
    message_count: 15
  compression_format: ''
  compression_mode: ''
