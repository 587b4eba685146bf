"""regstudy from Python."""
