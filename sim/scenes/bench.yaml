# A low wall in front of the arm, a shelf on its right and a lamp on its left.
scene:
  - {name: wall, box: {size: [0.4, 0.04, 0.35]}, position: [0.55, 0, 0.175]}
  - {name: shelf, box: {size: [0.5, 0.3, 0.02]}, position: [0.05, -0.68, 0.48]}
  - {name: lamp post, cylinder: {height: 0.7, radius: 0.02}, position: [0.25, 0.55, 0.35]}
  - {name: lamp, sphere: {radius: 0.08}, position: [0.25, 0.55, 0.75]}
