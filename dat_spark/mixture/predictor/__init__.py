"""Predict a mixture's score on unlabelled text, and choose the best mixture.

For sources that share a model, `evidence` cuts each test set into documents of 800 to 1,600 tokens,
and parses them under each source alone, the uniform mixture and 12 random ones.
`ensemble_predictor` fits two ridge regressions on those documents, from their label-free evidence.
One predicts the uniform mixture's score, and the other what another mixture adds. A gain's standard
error is a jackknife over the test sets.

For any other model, `divergence_predictor` regresses the score on features of a source's weight
w and the target's divergence d from it. Those of McClosky, Charniak and Johnson are w / d, w,
whether w is above 0, and the mixture's size, self-trained share and entropy. Ours are the squares
of the weights, their products with d less its mean over the sources, and that mean. Rows are
centred by target, and weighted towards its best mixtures. `regression` runs two best-first
searches, from no features and from a plain set of five, and the predictor is the mean of each one's
ten best.
"""
