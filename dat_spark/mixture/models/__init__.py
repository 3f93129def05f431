"""A tagger and a dependency parser that are trained once per corpus and mixed under any weights.

Both are linear models over hashed features. The model of a mixture is the weighted sum of its
sources' parameters, and so its scores are the weighted sum of their scores.
"""
