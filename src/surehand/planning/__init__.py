"""From a goal or a policy to each tick's proposal."""
