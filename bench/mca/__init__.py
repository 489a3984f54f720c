"""How near the kernels' inner loops come to their bounds, in llvm-mca's models of three CPUs."""
