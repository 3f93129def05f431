"""The method of "A New Framework for Domain Adaptation without Model Retraining" by Kundu et al."""
