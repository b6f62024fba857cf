"""Rerun the paper's two experiments on the engine's own code, and judge its claims."""
