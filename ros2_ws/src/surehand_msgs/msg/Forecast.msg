std_msgs/Header header
Proposal proposal
string model  # content hash
Prediction future  # the command in flight, the action held for the dead-man time, then a stop
Prediction past  # the window that has just ended, under the commands that were applied
