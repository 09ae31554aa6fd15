# Seven numbers for each tick: an action, the joint positions after it, and their two variances in rad^2.
float64[] actions
float64[] mean
float64[] aleatoric
float64[] epistemic
