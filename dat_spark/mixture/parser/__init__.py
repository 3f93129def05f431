"""A tagger and a dependency parser that are trained once and then mixed under any weights.

Both are linear models over hashed features. A source's model is the shared model, which is trained
on all the sources, plus the source's own correction. A mixture is the weighted sum of its sources'
models, and so its scores are the weighted sum of their scores.
"""
