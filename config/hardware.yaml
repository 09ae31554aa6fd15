# What differs from the defaults on a real arm. A file given as config:=FILE goes on top of this one.
/**:
  ros__parameters:
    dynamics_factor: 0.2
    speed: 0.3
    workspace:
      lower: [-0.3, -0.7, 0.02]
      upper: [0.85, 0.7, 1.1]
