# Why the gate is latched. Both fields are empty if it is not.
std_msgs/Header header
string reason  # as in Verdict
string detail
