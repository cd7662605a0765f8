import numpy as np


def reduction(x, total):
    return total + x.sum(dtype=np.float64)
