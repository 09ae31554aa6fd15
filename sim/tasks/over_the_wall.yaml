version: 1
robot: panda
scene:
  - {name: wall, box: {size: [0.4, 0.04, 0.35]}, position: [0.55, 0, 0.175]}
goals:
  - {position: [0.5, 0.25, 0.12], orientation: [1, 0, 0, 0]}
  - {position: [0.5, -0.25, 0.12], orientation: [1, 0, 0, 0]}
  - {position: [0.3, 0.3, 0.6]}
  - {joints: [0, -0.785, 0, -2.356, 0, 1.571, 0.785]}
