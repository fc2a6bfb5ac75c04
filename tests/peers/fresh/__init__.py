"""Makes the models that exports.py checks. Only this package needs PyTorch, ONNX and ONNX Runtime."""
