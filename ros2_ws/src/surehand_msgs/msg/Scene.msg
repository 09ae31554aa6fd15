# The gate's scene.
std_msgs/Header header
uint64 revision
string world  # JSON: the keys of a scene file, with "held", "time" and "sources"
