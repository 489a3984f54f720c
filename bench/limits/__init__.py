"""Inputs past each limit, and inputs of ten times the usual size."""
