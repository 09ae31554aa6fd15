"""Training and calibration from episodes."""
