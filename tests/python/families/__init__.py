"""Descriptions of tiny models. Each module here has FAMILIES, and may have VARIANTS.

Both map names to a Spec. A family's model goes through every test of every feature, and a variant
only through the comparisons with transformers and llama.cpp.
"""
