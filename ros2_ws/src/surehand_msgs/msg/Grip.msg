# A request to the hand, carried out once for each new serial.
uint64 serial  # 0 asks for nothing
float64 width  # m; NaN halts the fingers
float64 force  # N to squeeze with; 0 only moves the fingers
