"""The stages in one process, in lockstep with the simulator."""
