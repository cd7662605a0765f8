def vector_add(a, b):
    return a + b
