"""What Python alone cannot do fast: the JIT decorators, vector intrinsics, libc and threads."""
