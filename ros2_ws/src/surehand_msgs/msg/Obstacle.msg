string name
shape_msgs/SolidPrimitive primitive  # a box, a sphere or a cylinder
shape_msgs/Mesh mesh  # or else this
geometry_msgs/PoseStamped pose  # an empty frame is the base
geometry_msgs/Vector3 velocity  # m/s
float64 mass  # kg. Only what has a mass is loose, and can be picked up.
bool tracked  # its pose comes on scene/objects/NAME
