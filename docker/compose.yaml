# Each service has a profile, so that `docker compose up` alone starts nothing, least of all the arm.
name: surehand

x-image: &image
  image: surehand
  pull_policy: build
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args: [FRANKY]
  init: true

x-display: &display
  environment: [DISPLAY, ROS_DOMAIN_ID]
  volumes:
    - /tmp/.X11-unix:/tmp/.X11-unix:ro
    - ../runs:/opt/surehand/runs

services:
  sim:
    <<: [*image, *display]
    profiles: [sim]
    shm_size: 512m  # Fast DDS gives RViz2 and each client a shared segment
    command: [surehand, launch, sim, "scene:=sim/scenes/bench.yaml", "rviz:=${RVIZ:-true}"]

  arm:
    <<: [*image, *display]
    profiles: [arm]
    # The launch refuses an empty robot or address.
    command: [surehand, launch, hardware, "robot:=${ROBOT:-}", "robot_ip:=${ROBOT_IP:-}", "rviz:=${RVIZ:-false}"]
    network_mode: host
    ipc: host
    cap_add: [SYS_NICE]
    ulimits:
      rtprio: 99
      memlock: -1
    stop_grace_period: 20s  # the driver stops the arm before it ends

  test:
    <<: *image
    profiles: [test]
    shm_size: 512m
    command: [make, test]
