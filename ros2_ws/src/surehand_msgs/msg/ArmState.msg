# The filtered state at the start of a tick. Joint 1 comes first, and units are SI.
std_msgs/Header header
uint64 session  # changes when the driver restarts
uint64 tick
float64[7] position
float64[7] velocity
float64[28] covariance  # for each joint, the 2 x 2 matrix of its position and velocity
float64[7] external_torque
float64[7] ramp
float64[7] applied
string fault
HandState hand
float64 payload  # the undeclared mass at the TCP, kg, that best explains the external torque
float64[7] lead  # compliant mode: the target in force up to this tick, less the position
float64[4] load  # the belief about an undeclared load: its mass in kg, then mass times centre along the TCP's axes
float64[16] load_covariance
ObjectState[] objects
