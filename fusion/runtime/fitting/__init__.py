"""Learns a configuration's likelihoods or calibrations from a log that also holds the truth."""
