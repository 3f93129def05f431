"""Pool the evidence for each new word, and put known names in place of new ones.

1. One pass over the target counts each rare word's contexts: both neighbours, two words to one
   side, single words up to three away, and the neighbours' case. A logistic regression, fitted on
   the source's own rare words, turns these counts and the word's form into odds for each label.
   The counts add by key, and the driver gets the 300,000 commonest words.
2. The span tagger finds spans from those odds, the form, the nearest words, and how the source
   labelled the word or its variants. It is trained as if each quarter of the source were a new
   domain, with more words hidden at random. Both are fitted on at most 30,000 source sentences. A
   word that is first met at translation time is judged by its form and its sentence.
3. A span needs the probability `min_confidence`. It needs 0.9 in text with under three quarters of
   the source's share of its 100 commonest words. Where the source's names take many forms, as genes
   do, a new word needs from 0.25, if met once, down to 0.06. With plain tags, pooling must change
   the tag that the sentence alone suggests, by a wide margin.
4. A stand-in's first and last words hardly occur in any other role.

`model.table` lists the frequent words that the pooled odds alone would rewrite. If the source is in
lower case, the target is lower-cased.
"""
