"""A model in other engines' terms. Its modules import onnx, an extra, only when it is needed."""
