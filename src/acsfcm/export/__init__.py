"""Masks, overlays, tables and figures."""
