"""From a model's plain Python methods to cached SIMD kernels."""
