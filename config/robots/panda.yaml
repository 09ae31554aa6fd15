# Limits of the Franka Emika Panda, in SI units.
package: example-robot-data
urdf: cmeel.prefix/share/example-robot-data/robots/panda_description/urdf/panda.urdf
lower: [-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973]
upper: [2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973]
velocity: [2.175, 2.175, 2.175, 2.175, 2.61, 2.61, 2.61]
acceleration: [15, 7.5, 10, 12.5, 15, 20, 20]
jerk: [7500, 3750, 5000, 6250, 7500, 10000, 10000]
torque: [87, 87, 87, 87, 12, 12, 12]
hand_speed: [1.7, 2.5]
