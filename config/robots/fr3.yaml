# Limits of the Franka Research 3, in SI units. Positions are the narrower ones, from before system 5.9.
package: franky-sim
urdf: franky_sim/assets/fr3.urdf
lower: [-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159]
upper: [2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159]
velocity: [2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26]
acceleration: [10, 10, 10, 10, 10, 10, 10]
jerk: [5000, 5000, 5000, 5000, 5000, 5000, 5000]
torque: [87, 87, 87, 87, 12, 12, 12]
hand_speed: [3.0, 2.5]
# Towards a joint's end the velocity limit falls to sqrt(2 * deceleration * distance) - offset. Both apply.
tapers:
  - # before system 5.9
    deceleration: &deceleration [6, 2.585, 3.5, 4, 17, 5.5, 17]
    offset: [0.3, 0.2, 0.2, 0.3, 0.35, 0.35, 0.35]
    lower: [-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196]
    upper: [2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196]
  - # system 5.9 and later
    deceleration: *deceleration
    offset: [0.6599, 0.2517, 0.2, 0.3533, 0.5757, 0.4878, 0.4628]
    lower: [-2.9007, -1.8361, -2.9007, -3.0770, -2.8763, 0.4398, -3.0508]
    upper: [2.9007, 1.8361, 2.9007, -0.1169, 2.8763, 4.6216, 3.0508]
