float64 position  # m between the fingers
float64 max_effort  # N. Above zero, the fingers go on squeezing whatever they meet.
