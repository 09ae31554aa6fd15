"""The gate and its calibration."""
