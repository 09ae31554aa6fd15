# The model that forecasts are made with.
std_msgs/Header header
string hash
string folder
