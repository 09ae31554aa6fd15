float64 width  # m between the fingers
uint64 done  # the serial of the last grip that has ended
bool grasping
string error  # why that grip failed, if it did
