"""From a network's outputs to results: decoding boxes, non-maximum suppression and top-k."""
