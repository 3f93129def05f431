"""Predict a mixture's score on unlabelled text, and choose the best mixture."""
