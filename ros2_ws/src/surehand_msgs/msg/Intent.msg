# What the planner means to do. Paths are the TCP's, as x y z in metres. All is empty while no move runs.
std_msgs/Header header
float64[] goal  # a position, then a quaternion if it has one
float64[] route
float64[] paths  # the plan, then a rollout for each cost, all of one length
float64[] costs
