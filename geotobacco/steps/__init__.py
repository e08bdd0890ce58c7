"""The public functions: parameters and wiring. Heavy imports wait inside each function."""
