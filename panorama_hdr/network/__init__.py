"""The three networks that undo a camera: dequantisation, linearisation and hallucination."""
