import numpy as np


def sgemm(alpha, a, b, beta, c):
    return alpha * (a.astype(np.float64) @ b) + beta * c
