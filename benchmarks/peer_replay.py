"""What one would write instead of `fusion replay`: FilterPy's two-state filter over a wide table."""

import csv
import sys

import numpy as np
from filterpy.kalman import KalmanFilter

kalman = KalmanFilter(dim_x=2, dim_z=1)
kalman.F = np.array([[1.0, 1.0], [0.0, 1.0]])
kalman.H = np.array([[1.0, 0.0]])
kalman.Q = np.diag([1e-4, 1e-6])
kalman.R = np.array([[0.04]])
kalman.P *= 1e3

with open(sys.argv[1], newline="") as log, open(sys.argv[2], "w", newline="") as out:  # noqa: PTH123
    rows, writer = csv.reader(log), csv.writer(out)
    next(rows)
    writer.writerow(["time", "value", "sd"])
    for time, *cells in rows:
        kalman.predict()
        for cell in cells:
            kalman.update(float(cell))
        writer.writerow([time, kalman.x[0, 0], kalman.P[0, 0] ** 0.5])
