# What differs from the defaults on a real arm. A file given as config:=FILE goes on top of this one.
/**:
  ros__parameters:
    dynamics_factor: 0.2
    speed: 0.3
    gate:
      margin: 0.003
      # The arm's own check is on padded capsules, which can touch while the meshes are 75 mm apart.
      self_margin: 0.08
    workspace:
      lower: [-0.3, -0.7, 0.02]
      upper: [0.85, 0.7, 1.1]
