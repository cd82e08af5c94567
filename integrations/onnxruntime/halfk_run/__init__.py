"""halfk-run, which runs a Python program with halfk switched on.

It is apart from `halfk_onnxruntime` so that it can start a program without importing NumPy or ONNX Runtime.
"""

# The variables through which the program's processes get their settings.
OPTIONS_VARIABLE = "HALFK_RUN_OPTIONS"  # the provider's, as JSON
REPORT_VARIABLE = "HALFK_RUN_REPORT"  # the folder for tallies
CHECK_VARIABLE = "HALFK_RUN_CHECK"
