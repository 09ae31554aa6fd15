uint8 POSE=0
uint8 POSITION=1  # the orientation is left free
uint8 JOINTS=2
uint8 OBJECT=3  # push a tracked object's centre to the pose's position
uint8 kind

geometry_msgs/PoseStamped pose  # of the TCP. An empty frame is the base.
sensor_msgs/JointState joints  # names and positions, in any order
string object  # its name in the scene

bool linear  # the TCP goes there in a straight line
float64 approach  # m of straight line along the tool's z that the move ends with
float64 max_tilt  # rad by which the tool may tilt from how it starts; zero leaves it free
float64 explore  # s for which the move first minimises expected free energy; zero goes straight there

# Zero takes the default.
float64 position_tolerance  # m
float64 orientation_tolerance  # rad
float64 joint_tolerance  # rad
float64 speed_scale  # up to 1
float64 sharpness  # of the preference for the route while exploring, nats for each unit of cost
