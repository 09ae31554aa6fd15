# What a point cloud fills: six numbers a box, its lowest and its highest corner.
std_msgs/Header header
float64[] boxes
