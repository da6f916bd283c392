"""From a graph to launches: what is fused, where tensors lie, and which kernels run."""
