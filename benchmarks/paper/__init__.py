"""The experiments of the paper, and of the default method beyond it. `benchmarks.reproduce` runs them."""
