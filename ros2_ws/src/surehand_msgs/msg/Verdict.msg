# The gate's decision on the proposal that was made from the state of a tick.
std_msgs/Header header
uint64 session  # changes when the driver restarts
uint64 tick
uint64 epoch  # changes at each latch, reset, restart and lost link, and so ends any move
bool admitted
bool latched
string reason
string detail
float64 margin  # room at the tightest limit, in its unit; negative if broken, NaN if no limit was checked
float64 bound  # the tube's radius in standard deviations, multiplier included
float64 multiplier
float64 miss_rate  # of the bound, over recent windows in motion
float64[7] speed_cap
bool commissioning
bool interrupted  # the epoch is not the gate's first
Grip grip  # the one under way; its serial is 0 if there is none
float64[7] proposed
float64[7] action
