# The joint velocities wanted for the next tick, computed from the state of this one.
std_msgs/Header header
uint64 session  # changes when the driver restarts
uint64 tick
uint64 epoch  # the gate's, as the planner last heard it
float64[7] action
uint64 scene  # the revision that the planner has
