"""Sentence encoders: pretrained ONNX networks that turn a text into a vector, its embedding."""
