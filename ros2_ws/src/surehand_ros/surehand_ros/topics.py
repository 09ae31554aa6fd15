"""The names and qualities of service that the nodes share."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

MEASUREMENT = "driver/measurement"
STATE = "state_estimator/state"
PROPOSAL = "planner/proposal"
FORECAST = "world_model/forecast"
MODEL = "world_model/active"
COMMAND = "safety_gate/command"
VERDICT = "safety_gate/verdict"
LATCH = "safety_gate/latch"
SCENE = "scene/current"
VOXELS = "scene/voxels"
OBJECTS = "scene/objects/"  # and the name
FILTERED_CLOUD = "state_estimator/voxels"
KEPT_SCENE = "driver/scene"
KEPT_LATCH = "driver/latch"
INTENT = "planner/intent"
MARKERS = "viewer/markers"
GOAL_MARKER = "viewer/goal"

# Publishers are reliable, so that any subscriber matches. A tick's own data is not worth sending twice.
PUBLISHED = QoSProfile(depth=10)
EVERY = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
