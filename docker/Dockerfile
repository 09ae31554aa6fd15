# Surehand on ROS 2 Jazzy, with RViz2. Build it from the repository's root, or through compose.yaml.
FROM ros:jazzy-ros-base

SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# ROS's repository keeps only its newest versions, so these cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-dev python3-venv ros-jazzy-rviz2 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/surehand
COPY . .

# Another franky build, as for `make setup FRANKY=...`.
ARG FRANKY=""
# hadolint ignore=SC1091
RUN . /opt/ros/jazzy/setup.bash && PIP_NO_CACHE_DIR=1 make setup

ENTRYPOINT ["/ros_entrypoint.sh", "/opt/surehand/docker/entrypoint.sh"]
CMD ["surehand", "launch", "sim"]
