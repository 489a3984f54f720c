"""What the C and Python interfaces cost."""
