"""The fitted classifier, with its calibration and its costs."""
