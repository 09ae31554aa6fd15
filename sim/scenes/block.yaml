# A block to push. Learn it with: surehand learn --push block --set scene=sim/scenes/block.yaml --out models/block
scene:
  - {name: block, box: {size: [0.1, 0.07, 0.05]}, position: [0.5, 0, 0.025], mass: 0.3, tracked: true}
allowed: [block]
