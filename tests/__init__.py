import os

# The models here are tiny, and test processes run side by side. NumPy and torch read this when they are imported.
os.environ["OMP_NUM_THREADS"] = "1"
