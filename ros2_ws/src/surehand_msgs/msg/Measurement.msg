# The driver's report at the start of a tick. Joint 1 comes first, and units are SI.
std_msgs/Header header
uint64 session  # changes when the driver restarts
uint64 tick
float64[7] position
float64[7] velocity
float64[7] torque
float64[7] ramp  # the velocity that the actuator's ramp has reached
float64[7] applied  # the command in force from this tick to the next
string fault  # empty, or its cause and remedy
HandState hand
float64[7] lead  # compliant mode: the target in force up to this tick, less the position
