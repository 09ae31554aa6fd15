#!/usr/bin/env bash
# Runs a command with Surehand's environment on top of ROS's.
set -e
# shellcheck source=/dev/null
source "$(dirname "$0")/../.venv/bin/activate"
exec "$@"
