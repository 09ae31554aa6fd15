# The velocity to apply at a tick, provided that the previous one was applied at the tick before.
std_msgs/Header header
uint64 session  # changes when the driver restarts
uint64 tick
float64[7] velocity
float64[7] previous
Grip grip
