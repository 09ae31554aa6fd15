# A tracked object, filtered.
string name
float64[7] pose  # in the base frame: a position, m, and a quaternion x y z w
float64 time  # s on the arm's clock at which it was there; minus infinity until it has been seen
uint64 jumps  # how often it has turned up somewhere else
string flaw  # why the tracker's newest pose was not used, if it was not
