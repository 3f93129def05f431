"""EM over snippets that share a context, and its online form.

The method of "A New Framework for Domain Adaptation without Model Retraining" by Kundu et al.
"""
