"""Pixels become feature vectors."""
