# Push a block round a post. It needs a model of the block: --set object_models=models/block
scene:
  - {name: block, box: {size: [0.1, 0.07, 0.05]}, position: [0.5, -0.2, 0.025], mass: 0.3, tracked: true}
  - {name: post, cylinder: {height: 0.04, radius: 0.02}, position: [0.52, 0, 0.02]}
allowed: [block]
goals:
  - {object: block, position: [0.5, 0.2, 0.025]}
  - {joints: [0, -0.785, 0, -2.356, 0, 1.571, 0.785]}
timeout: 60
