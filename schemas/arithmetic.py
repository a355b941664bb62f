"""Whole-number arithmetic that Python lacks."""


def ceil_div(dividend: int, divisor: int) -> int:
    """The quotient, rounded up. Unlike `math.ceil(a / b)`, it is exact at any size."""
    return -(-dividend // divisor)
