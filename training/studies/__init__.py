"""The studies of the weeds paper."""
