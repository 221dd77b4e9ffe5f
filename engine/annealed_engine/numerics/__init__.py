"""Arrays, sums over blocks of rows, the softmax and L-BFGS: mathematics that knows no table."""
